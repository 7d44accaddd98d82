import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import planted
import pytest
from mlflow.pyfunc.scoring_server import invocations

from labelquorum.scoring import batch

RULES = """
- {name: ball, label: sport, keywords: [goal, match, team, comet]}
- {name: meal, label: food, keywords: [soup, bread, oven]}
- {name: sky, label: space, keywords: [orbit, rocket, planet]}
"""


def probabilities(labels):
    return labels.filter(regex="^p_").to_numpy()


def held_out_of(fitted):
    return fitted.labels.query("held_out and origin == 'model'")


def assert_as_held_out(scored, fitted):
    held = held_out_of(fitted).set_index("id")
    again = scored.labels.set_index("id").loc[held.index]
    assert probabilities(again) == pytest.approx(probabilities(held), abs=1e-4)
    assert again.label.tolist() == held.label.tolist()


def served(project, fitted):
    (run,) = [r for r in project.tracked_runs()[1] if r.data.tags["run_id"] == fitted.folder.name]
    mlflow.set_tracking_uri(f"sqlite:///{project.folder}/mlflow.db")
    return mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model")


@pytest.fixture(scope="module")
def fitted(project):
    uses = np.where(np.arange(180) < 40, "train", "calibrate")
    project.truth.assign(use=uses)[:120].to_csv(project.folder / "gold.csv", index=False)
    options = ["--gold", "gold.csv", "--params", "register_as=blobs"]
    return project.run("fitted", "--holdout", "0.25", "--sources", "kmeans", *options)


def test_a_batch_gets_what_the_fit_gave_its_held_out_items(project, fitted, monkeypatch):
    monkeypatch.setattr(batch, "CELLS", 1)
    many = pd.concat([project.items.assign(id=project.items.id + "+" * k) for k in range(4)])
    many.iloc[:, ::-1].assign(note="x").to_parquet(project.folder / "many.parquet")
    scored = project.score("many.parquet", "fitted")
    assert_as_held_out(scored, fitted)
    assert scored.labels.id.tolist() == many.id.tolist()
    held = held_out_of(fitted)
    assert scored.labels.label_set[held.index].map(list).equals(held.label_set.map(list))
    assert scored.labels.confidence[held.index].tolist() == pytest.approx(
        held.confidence.tolist(), abs=1e-3
    )
    assert scored.metrics["drift"]["drifted"] == []


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_batch_of_one_or_none(project, fitted, count, suffix):
    rows = held_out_of(fitted).index[:count]
    getattr(project.items.loc[rows], f"to_{suffix}")(project.folder / f"few.{suffix}", index=False)
    scored = project.score(f"few.{suffix}", "fitted")
    assert list(scored.labels) == [*fitted.labels.drop(columns="origin"), "distance", "novelty"]
    assert probabilities(scored.labels) == pytest.approx(
        probabilities(fitted.labels.loc[rows]), abs=1e-4
    )
    assert (scored.folder / "labels.csv").exists() == (suffix == "csv")


def test_a_features_file_is_cut_into_the_same_parts_as_its_items(project, fitted, monkeypatch):
    monkeypatch.setattr(batch, "CELLS", 1)
    (folder := project.folder / "ready").mkdir()
    np.save(folder / "features.npy", np.tile(project.items.drop(columns="id"), (3, 1)))
    pd.DataFrame({"x": 0}, pd.RangeIndex(5, 1085, 2, name="id")).to_parquet(
        folder / "items.parquet"
    )
    pd.DataFrame({"label": np.tile(project.truth.label, 3)}).to_csv(
        folder / "truth.csv", index=False
    )
    scored = project.score("ready", "fitted")
    assert scored.labels.id.tolist() == list(range(5, 1085, 2))
    assert (
        scored.metrics["accuracy"]
        == (scored.labels.label == np.tile(project.truth.label, 3)).mean()
        > 0.9
    )
    assert scored.metrics["coverage"] > 0.85

    np.save(folder / "features.npy", np.ones((540, 5)))
    result = project.invoke("score", "ready", "--model", "fitted", "--out", "scored")
    assert result.output.endswith("Error: the model takes 16 features, not 5\n")
    assert (project.folder / "scored/latest").resolve() == scored.folder


def test_drift_is_reported(project, fitted):
    one_class = project.items[project.truth.label == "true 0"].drop(columns="id")
    (one_class + 1.5 * np.random.default_rng(0).normal(size=(70, 16))).to_csv(
        project.folder / "far.csv"
    )
    scored = project.score("far.csv", "fitted")
    assert {"class_shares", "distance"} <= set(scored.metrics["drift"]["drifted"])
    assert "DRIFTED" in scored.output
    assert project.tracked_runs()[1][0].data.metrics["drift.distance.far"] > 0.5


@pytest.mark.parametrize("out", ["fitted", "fitted/latest", "fitted/latest/model"])
def test_scoring_never_overwrites_a_fitted_run(project, fitted, out):
    before = sorted((project.folder / "fitted").rglob("*"))
    result = project.invoke("score", "input", "--model", "fitted", "--out", out)
    assert result.exit_code == 1
    assert sorted((project.folder / "fitted").rglob("*")) == before


def test_the_registry_and_the_pyfunc_give_the_same(project, fitted):
    project.tracked_runs()[0].set_registered_model_alias("blobs", "live", "1")
    scored = project.score("input", "models:/blobs@live")
    assert_as_held_out(scored, fitted)
    model = served(project, fitted)
    for request in (project.items, project.items.drop(columns="id").to_numpy()):
        assert probabilities(model.predict(request)) == pytest.approx(probabilities(scored.labels))
    assert len(model.predict(model.input_example)) == 1
    assert set(model.metadata.get_output_schema().input_names()) == set(model.predict(request))
    assert not [
        p for p in (project.folder / "mlruns").rglob("*") if p.suffix in (".pkl", ".pickle")
    ]
    missing = project.invoke("score", "input", "--model", "models:/blobs@gone", "--out", "scored")
    assert missing.output.startswith("Error: model=models:/blobs@gone")


def test_the_logged_code_scores_without_the_kernel_or_kedro(project, fitted):
    artifacts = next(project.folder.glob("mlruns/**/artifacts/code.zip")).parent
    script = f"""
import sys
for name in [name for name in sys.modules if name.startswith("labelquorum")]: del sys.modules[name]
sys.path.insert(0, "{artifacts}/code.zip"); sys.modules["kedro"] = None
from labelquorum.scoring import batch, serving
assert "code.zip" in batch.__file__
print(len(serving.label_request(batch.Scorer(batch.Model.load("{fitted.folder}")), [[0.0] * 16])))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


def test_a_model_of_format_1_scores(project):
    (folder := project.folder / "old").mkdir()
    np.save(folder / "features.npy", np.eye(3, 2))
    (folder / "items.csv").write_text(
        "text\ngoal match team\nsoup bread oven\norbit planet comet\n"
    )
    scored = project.score("old", str(Path(__file__).parents[1] / "stored/format-1"))
    assert scored.labels.label.tolist() == ["sport", "food", "space"]


def test_texts_with_saved_rules_and_known_sources(project, tiny_bert):
    texts, truth = planted.texts(60)
    names, encoder = np.array([*planted.TOPICS]), tiny_bert()
    table = pd.DataFrame({"body": texts, "judge": names[planted.flipped(truth, 0.1, 0)]})
    table.to_csv(project.folder / "texts.csv", index=False)
    (project.folder / "rules.yml").write_text(RULES)
    options = ["--text", "body", "--votes", "judge", "--rules", "rules.yml", "--encoder", encoder]
    fitted = project.run("texts", "--holdout", "0.3", *options, data="texts.csv")
    scored = project.score("texts.csv", "texts")
    assert_as_held_out(scored, fitted)
    model = served(project, fitted)
    assert probabilities(model.predict(texts)) == pytest.approx(probabilities(scored.labels))
    for body in ({"inputs": texts}, {"instances": texts}, {"inputs": {"body": texts}}):
        sent = json.dumps(body), "application/json", model, model.metadata.get_input_schema()
        answer = pd.DataFrame(json.loads(invocations(*sent).response)["predictions"])
        assert answer.label.tolist() == scored.labels.label.tolist()

    unknown = {
        "body": ["", "", "", "", "goal"],
        "Judge": ["", "food", "space", "", ""],
        "new": ["", "", "", "food", ""],
    }
    pd.DataFrame(unknown).rename_axis("id").to_csv(project.folder / "voted.csv")
    voted = project.score("voted.csv", "texts", "--votes", "judge,new").labels
    assert voted.p_food[1] > voted.p_food[0] == pytest.approx(voted.p_food[3])
    assert voted.p_space[2] > voted.p_space[0]
    assert voted.label[4] == "sport"


def test_images_by_path_and_in_a_request(project, tiny_vit):
    (folder := project.folder / "pictures").mkdir()
    for k, content in enumerate(images := planted.images(12)[0]):
        (folder / f"{k:02}.png").write_bytes(content)
    options = ["--classes", "3", "--holdout", "0.25", "--encoder", tiny_vit, "--sources", "kmeans"]
    fitted = project.run("images", *options, data="pictures")
    scored = project.score("pictures", "images")
    assert_as_held_out(scored, fitted)
    model = served(project, fitted)
    answer = model.predict([base64.b64encode(image).decode() for image in images])
    assert probabilities(answer) == pytest.approx(probabilities(scored.labels))
    with pytest.raises(ValueError, match="bytes or base64"):
        model.predict([str(folder / "00.png")])


@pytest.mark.parametrize("attributed", [True, False])
def test_new_nodes_join_the_fitted_graph(project, attributed):
    attributes, edges, truth = planted.graph()
    nodes = pd.DataFrame(attributes[:, : 40 * attributed]).add_prefix("f").assign(id=range(300))
    links = pd.DataFrame(np.transpose(edges.nonzero()), columns=["source", "target"])

    def write(name, nodes, links):
        shutil.rmtree(folder := project.folder / name, ignore_errors=True)
        folder.mkdir()
        nodes.to_csv(folder / "items.csv", index=False)
        links.to_csv(folder / "edges.csv", index=False)
        return name

    out, old = f"graph-{attributed}", (links < 270).all(axis=1)
    options = ["--classes", "3", "--holdout", "0.2", "--sources", "ssgc"]
    fitted = project.run(out, *options, data=write("graph", nodes[:270], links[old]))
    assert_as_held_out(project.score("graph", out), fitted)
    held = nodes[:270][fitted.labels.held_out]
    assert_as_held_out(
        project.score(write("held", held, links[old & links.source.isin(held.id)]), out), fitted
    )

    new = project.score(write("new", nodes[270:], links[~old]), out).labels
    assert planted.matched_accuracy(pd.concat([fitted.labels.label, new.label]), truth) > 0.85
    assert planted.matched_accuracy(new.label, truth[270:]) > 0.8
    request = nodes[270:].assign(neighbours=[edges[[k]].indices.tolist() for k in range(270, 300)])
    assert probabilities(served(project, fitted).predict(request)) == pytest.approx(
        probabilities(new), abs=1e-4
    )
    result = project.invoke(
        "score", write("new", nodes[280:], links[~old]), "--model", out, "--out", "x"
    )
    assert "neither in the batch nor in the fitted graph" in result.output
