"""The stages of `labelquorum.stages` as nodes."""

from typing import Any

from kedro.pipeline import Node

from labelquorum.parameters import Parameters
from labelquorum.pipelines import wired
from labelquorum.stages import STAGES


def stage_node(name: str, **more: Any) -> Node:
    """Wire a stage by its signature. The catalog holds `Items` as a table and its attributes."""
    stage = STAGES[name]

    def run(**inputs: Any) -> dict[str, Any]:
        parameters = Parameters(**{key: inputs.pop(key) for key in stage.parameters})
        if "items" in inputs:
            inputs["items"] = inputs.pop("attributes").with_table(inputs["items"])
        return stage.run(inputs, parameters, **more)

    run.__name__ = name
    run.__wrapped__ = stage.function  # type: ignore[attr-defined]  # Kedro-Viz shows this code
    datasets = [*stage.inputs, "attributes"] if "items" in stage.inputs else stage.inputs
    return Node(run, wired(datasets, stage.parameters), wired(stage.outputs), name=name)


NODES = {
    # The loaded vectors are the node's own, so it may overwrite them.
    "embed": [stage_node("embed", overwrite=True), stage_node("count_classes")],
    "infer_labels": [stage_node("infer_labels")],
    "idnc": [stage_node("idnc")],
    "ccnc": [stage_node("ccnc"), stage_node("name_clusters"), stage_node("label")],
    "calibrate": [stage_node("calibrate")],
}
