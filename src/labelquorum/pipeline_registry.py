"""The whole job, and each stage as a pipeline of its own."""

from kedro.pipeline import Pipeline

from labelquorum.pipelines import compare, evaluate, fit, ingest, review, score

STAGES = {"ingest": ingest.NODES, **fit.NODES, "evaluate": [*evaluate.NODES, *review.NODES]}


def register_pipelines() -> dict[str, Pipeline]:
    stages = {name: Pipeline(nodes, tags=name) for name, nodes in STAGES.items()}
    first = [stages[name] for name in ("ingest", "embed", "infer_labels")]
    return {
        "__default__": Pipeline(stages.values()),
        **stages,
        "score": Pipeline(score.NODES, tags="score"),
        "compare": Pipeline([*first, Pipeline(compare.NODES, tags="compare")]),
    }
