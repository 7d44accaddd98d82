import json
import shutil

import numpy as np
import pandas as pd
import planted
import pytest

from labelquorum.project import reuse
from labelquorum.storage.runs import Runs
from labelquorum.verdict.cluster_names import keep_names

USUAL = ["--classes", "3", "--sources", "kmeans"]
STAGES = ["embed", "infer_labels", "idnc", "ccnc", "calibrate", "evaluate"]


@pytest.fixture(scope="module")
def first(project):
    return project.run("first", *USUAL)


@pytest.fixture
def out(project, first, tmp_path):
    return str(shutil.copytree(project.folder / "first", tmp_path / "out", symlinks=True))


def test_a_rerun_reuses_every_stage_and_stores_no_second_copy(project, first, out):
    again = project.run(out, *USUAL)
    assert again.metrics["reused"] == STAGES
    assert again.labels.equals(first.labels)
    assert {path.name for path in Runs(out).folder.glob("0*/*/*")} == {first.folder.name}
    assert project.tracked_runs()[1][0].data.params["ccnc.min_steps"] == "80"


@pytest.mark.parametrize(
    ("change", "kept"), [("ccnc.alpha=0.5", 3), ("seed=1", 0), ("reuse=false", 0)]
)
def test_a_changed_parameter_reruns_what_it_reaches(project, out, change, kept):
    assert project.run(out, *USUAL, "--params", change).metrics["reused"] == STAGES[:kept]


def test_changed_data_or_code_is_not_reused(project, out, monkeypatch):
    project.items.assign(f0=project.items.f0 + (project.items.index == 7)).to_parquet(
        project.folder / "changed.parquet"
    )
    assert project.run(out, *USUAL, data="changed.parquet").metrics["reused"] == []
    monkeypatch.setattr(reuse, "code_version", lambda: ["another"])
    assert project.run(out, *USUAL).metrics["reused"] == []


def test_a_damaged_output_or_record_is_made_again(project, first, out):
    (arrays,) = Runs(out).folder.glob("05*/quorum/*/quorum/arrays.safetensors")
    arrays.write_bytes(arrays.read_bytes()[:-4] + b"oops")
    for record in Runs(out).folder.glob("stages/*"):
        if "embedding" in json.loads(text := record.read_text())["outputs"]:
            record.write_text(text[:20])
    again = project.run(out, *USUAL)
    assert again.metrics["reused"] == STAGES[2:]
    assert again.labels.equals(first.labels)


def test_a_changed_image_or_encoder_under_the_same_name_is_not_reused(project, tiny_vit, tmp_path):
    (folder := tmp_path / "images").mkdir()
    images, encoder = planted.images(8)[0], shutil.copytree(tiny_vit, tmp_path / "encoder")
    for k, content in enumerate(images[1:]):
        (folder / f"{k}.png").write_bytes(content)

    def reused():
        results = project.run(
            str(tmp_path / "out"), *USUAL, "--encoder", str(encoder), data=str(folder)
        )
        return "embed" in results.metrics["reused"]

    assert [reused(), reused()] == [False, True]
    (folder / "0.png").write_bytes(images[0])
    assert not reused()
    (encoder / "notes.txt").write_text("retrained")
    assert not reused()


def test_a_users_function_is_asked_every_time(project, out):
    (project.folder / "asked.py").write_text("def source(corpus): return corpus.features[:, 0] > 0")
    runs = [
        project.run(out, "--classes", "3", "--sources", "kmeans,asked:source") for _ in range(2)
    ]
    assert runs[1].metrics["reused"] == [stage for stage in STAGES if stage != "infer_labels"]


def test_a_refit_keeps_the_names_of_clusters_whose_sizes_changed(project, first, out):
    kept = (project.truth.label != "true 0") | (project.items.index % 3 == 0)
    project.items[kept].to_parquet(project.folder / "later.parquet")
    expected = first.labels.label[kept].to_numpy()
    assert (
        project.run("apart", *USUAL, data="later.parquet").labels.label == expected
    ).mean() < 0.1
    gold = first.labels.loc[kept, ["id", "label"]].assign(use="calibrate")[:60]
    gold.to_csv(project.folder / "by_name.csv", index=False)
    later = project.run(out, *USUAL, "--gold", "by_name.csv", data="later.parquet")
    assert (later.labels.label == expected).mean() > 0.95
    assert later.metrics["mean_set_size"] < 1.1
    assert (later.labels.filter(like="p_").idxmax(axis=1) == "p_" + later.labels.label).all()


def test_a_cluster_with_no_match_takes_no_old_name():
    clusters, free = [f"cluster_{k}" for k in range(4)], np.ones(4, bool)
    before, now = np.repeat([2, 0, 1, 1], [10, 10, 7, 3]), np.repeat([0, 1, 2, 3], [10, 10, 7, 3])
    earlier = ["cluster_0", "cluster_5", "cluster_2"]
    assert keep_names(clusters, free, now, earlier, before) == [
        f"cluster_{k}" for k in (2, 0, 5, 6)
    ]


def test_pruning_keeps_latest_and_all_that_it_built_on(project, first, out):
    folder = Runs(out).folder
    second = project.run(out, *USUAL, "--params", "ccnc.alpha=0.5")
    last = project.run(out, *USUAL, "--params", "ccnc.alpha=0.6")
    (folder / "runs/.2027-01-01T00.00.00.000Z").mkdir()
    (folder / "runs/notes.txt").write_text("mine")
    with Runs(out).locked():
        assert "a run is using" in project.invoke("prune", "--out", out).output
    assert "Freed" in project.invoke("prune", "--out", out, "--keep", "1").output
    assert {path.name for path in (folder / "runs").iterdir()} == {last.folder.name, "notes.txt"}
    assert not list(folder.glob(f"0*/*/{second.folder.name}"))
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "latest/labels.parquet"), last.labels)
    assert project.run(out, *USUAL, "--params", "ccnc.alpha=0.6").metrics["reused"] == STAGES


@pytest.mark.parametrize("out", ["photos", "photos/results"])
def test_results_among_the_photos_are_no_items_and_harm_none(project, tiny_vit, tmp_path, out):
    photos = {}
    for k, content in enumerate(planted.images(6)[0]):
        path = tmp_path / "photos" / ["running", "runs", "stages"][k % 3] / f"{k}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        photos[path] = content
    data, out = str(tmp_path / "photos"), str(tmp_path / out)
    for _ in range(2):
        results = project.run(out, *USUAL, "--encoder", tiny_vit, data=data)
        assert len(results.labels) == len(photos)
    project.invoke("prune", "--out", out, "--keep", "1")
    assert {path: path.read_bytes() for path in photos} == photos


def test_an_out_that_went_through_a_zip_file_scores_and_is_reused(project, first, tmp_path):
    archive = shutil.make_archive(tmp_path / "out", "zip", project.folder / "first")
    shutil.unpack_archive(archive, tmp_path / "copy")
    scored = project.score("input", str(tmp_path / "copy"))
    assert (scored.labels.label == first.labels.label).mean() > 0.95
    assert project.run(str(tmp_path / "copy"), *USUAL).metrics["reused"] == STAGES


def test_a_model_with_one_changed_weight_is_refused(project, out):
    arrays = Runs(out).folder / "latest/model/arrays.safetensors"
    arrays.write_bytes(arrays.read_bytes()[:-4] + b"oops")
    result = project.invoke("score", "input", "--model", out, "--out", "never")
    assert result.exit_code == 1
    assert "is damaged" in result.output


def test_a_run_needs_no_cache(project, first, out, monkeypatch):
    monkeypatch.setenv("LABELQUORUM_CACHE", str(project.folder / "input/truth.csv/cache"))
    assert project.run(out, *USUAL).labels.equals(first.labels)
