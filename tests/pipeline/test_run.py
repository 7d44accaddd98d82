import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import planted
import pytest
from project import QUICK, Results

from labelquorum.data.items import Items
from labelquorum.model import Model

ROOT = Path(__file__).parents[2]
USUAL = ["--classes", "3", "--holdout", "0.25"]


@pytest.fixture(scope="module")
def first(project):
    return project.run("out", *USUAL)


def kedro_run(project, *arguments, out):
    """In the checkout, with the results and the MLflow store in the test's folder."""
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{project.folder}/mlflow.db"}
    command = [sys.executable, "-m", "kedro", "run", *arguments]
    command[-1] += f",out={project.folder / out}"
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_labels(project, first):
    labels, classes = first.labels, ["cluster_0", "cluster_1", "cluster_2"]
    assert list(labels) == [
        "id",
        "label",
        "confidence",
        "held_out",
        "origin",
        *(f"p_{name}" for name in classes),
    ]
    assert labels.id.tolist() == project.items.id.tolist()
    assert labels.held_out.sum() == 45
    assert labels.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    assert (labels.filter(like="p_").idxmax(axis=1) == "p_" + labels.label).all()


def test_metrics_agree_with_the_labels(project, first):
    truth, held = pd.factorize(project.truth.label)[0], first.labels.held_out
    for scores, rows in ((first.metrics, held), (first.metrics["fitted"]["result"], ~held)):
        assert (
            scores["accuracy"]
            == planted.matched_accuracy(first.labels.label[rows], truth[rows])
            > 0.9
        )
    assert first.metrics["kernel"] in ("cpu", "cuda")
    assert list(first.metrics["seconds"]) == [
        "ingest",
        "embed",
        "infer_labels",
        "idnc",
        "ccnc",
        "calibrate",
        "evaluate",
    ]
    assert list(first.metrics["fitted"]["sources"]) == first.csv("sources").source.tolist()


def test_the_first_rows_of_the_review_name_the_clusters(project, first):
    review = first.csv("review").query("why != 'random'").head(9)
    assert (review.why == "typical").all()
    review.assign(label=project.truth.set_index("id").label[review.id].to_numpy()).to_csv(
        project.folder / "named.csv", index=False
    )
    named = project.run("named", "--holdout", "0.25", "--gold", "named.csv")
    assert (named.labels.label == project.truth.label).mean() > 0.9


def test_summary(first):
    for part in [
        *first.csv("sources").source,
        "majority vote",
        f"{first.metrics['accuracy']:.1%}",
        "out/latest",
    ]:
        assert part in first.output


def test_the_summary_scores_the_result_on_the_majority_votes_own_items(project):
    labels = project.truth.label.where(project.truth.label != "true 2")
    project.truth.assign(label=labels).to_csv(project.folder / "some.csv", index=False)
    results = project.run("some", "--votes", "some.csv")
    (line,) = [line for line in results.output.splitlines() if "result, voted items" in line]
    voted, fitted = (
        results.metrics["fitted"][key]["accuracy"] for key in ("result_where_voted", "result")
    )
    assert f"{voted:.1%}" in line
    assert voted > fitted + 0.2


def test_the_stored_model_gives_held_out_items_their_probabilities(project, first):
    held = first.labels.held_out.to_numpy()
    items = Items(held[held], vectors=project.items.drop(columns="id").to_numpy()[held])
    expected = first.labels.filter(like="p_")[held].to_numpy()
    assert Model.load(first.folder).probabilities(items) == pytest.approx(expected, abs=1e-5)


def test_layers_are_versioned_and_hold_no_pickle(first):
    out = first.folder.parents[1]
    layers = sorted(path.name[:2] for path in out.glob("0*"))
    assert layers == ["02", "03", "04", "05", "06", "07", "08"]
    assert all((dataset / first.folder.name).is_dir() for dataset in out.glob("0*/*"))
    suffixes = {path.suffix for path in out.rglob("[!.]*") if path.is_file()}
    assert suffixes == {".json", ".safetensors", ".parquet", ".csv", ".xlsx", ".html", ".png"}


def test_mlflow_has_the_run(project, first):
    client, runs = project.tracked_runs()
    (run,) = [run for run in runs if run.data.tags["run_id"] == first.folder.name]
    assert (run.info.status, run.info.run_name) == ("FINISHED", first.metrics["run"]["name"])
    assert (
        run.data.params.items()
        >= {"holdout": "0.25", "ccnc.min_steps": "80", "idnc.kl_weight": "0.1"}.items()
    )
    assert run.data.metrics["accuracy"] == first.metrics["accuracy"]
    assert run.data.metrics["seconds.ccnc"] == first.metrics["seconds"]["ccnc"]
    for row in first.csv("sources").dropna(subset="gamma").itertuples():
        assert run.data.metrics[f"gamma.{row.source}"] == pytest.approx(row.gamma)
    for stage, points in (("idnc", 20), ("ccnc", 15)):  # of 40 steps, and of a fold's 30
        assert len(client.get_metric_history(run.info.run_id, f"{stage}.loss")) == points
    logged = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
    assert logged == {"sources.json", *(path.name for path in first.folder.iterdir())}


@pytest.mark.parametrize("truth", ["shuffled", "absent"])
def test_the_truth_changes_no_label(project, first, truth):
    shutil.copytree(
        project.folder / "input", project.folder / truth, ignore=lambda *_: ["truth.csv"]
    )
    if truth == "shuffled":
        shuffled = project.truth.assign(
            label=np.random.default_rng(0).permutation(project.truth.label)
        )
        shuffled.to_csv(project.folder / truth / "truth.csv", index=False)
    results = project.run(f"out-{truth}", *USUAL, data=truth)
    pd.testing.assert_frame_equal(results.labels, first.labels, check_exact=True)
    assert results.metrics.get("accuracy", 0) < 0.7
    assert ("accuracy" in results.metrics) == (truth == "shuffled")


def test_kedro_run_gives_the_same_labels_and_reruns_a_stage_from_an_earlier_version(project, first):
    shutil.copytree(first.folder.parents[1], project.folder / "again", symlinks=True)
    other_seed = project.run("again", *USUAL, "--seed", "1")
    assert not other_seed.labels.equals(first.labels)

    versions = f"corrected_votes:{first.folder.name}"
    arguments = [
        "--from-nodes",
        "ccnc",
        "--load-versions",
        versions,
        "--params",
        "ccnc.min_steps=80,reuse=false",
    ]
    finished = kedro_run(project, *arguments, out="again")
    assert finished.returncode == 0, finished.stderr
    latest = project.folder / "again/latest"
    pd.testing.assert_frame_equal(
        pd.read_parquet(latest / "labels.parquet"), first.labels, check_exact=True
    )
    used = json.loads((latest / "versions.json").read_text())
    assert (used["embedding"], used["model"]) == (first.folder.name, latest.resolve().name)


@pytest.mark.filterwarnings("ignore:Option '--async' is deprecated")
@pytest.mark.parametrize("options", [["--async"], ["--runner", "ThreadRunner"]])
def test_kedros_other_ways_to_run_give_the_same_labels(project, first, tmp_path, options):
    parameters = f"data=input,out={tmp_path},classes=3,holdout=0.25,{QUICK}"
    result = project.kedro_run(*options, "--params", parameters)
    assert result.exit_code == 0, result.output
    labels = Results(tmp_path / "latest", "").labels
    pd.testing.assert_frame_equal(labels, first.labels, check_exact=True)


def test_the_parallel_runner_is_refused_in_one_line(project):
    result = project.kedro_run("--runner", "ParallelRunner")
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert line.startswith("Error: ParallelRunner is not supported")


def test_the_module_takes_our_commands_too(project):
    assert "holds no runs" in project.kedro_run("prune", "--out", "input").output


def test_no_password_of_a_url_is_printed_or_stored(project):
    store = fsspec.filesystem("memory")
    data = "memory://ann:hunter2@host/items.parquet"
    store.put_file(project.folder / "input/items.parquet", data)
    out = "memory://ann:hunter2@host/out"
    arguments = ["--out", out, "--classes", "3", "--sources", "kmeans", "--params", QUICK]
    done, failed = (project.invoke("run", url, *arguments) for url in (data, f"{data}?t=hunter2"))
    assert (done.exit_code, failed.exit_code) == (0, 1)
    stored = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    stored += store.cat(store.find(out)).values()
    assert "hunter2" not in done.output + failed.output
    assert not any(b"hunter2" in content for content in stored)


def test_kedro_run_refuses_a_typo_in_one_line(project):
    finished = kedro_run(project, "--params", "holdot=0.2", out="never")
    assert finished.returncode == 1
    assert (
        finished.stdout + finished.stderr
        == "Error: unknown parameter 'holdot' (did you mean 'holdout'?)\n"
    )
    assert not (project.folder / "never").exists()


def test_a_failed_run_leaves_latest_alone_and_is_marked_failed(project, first):
    result = project.invoke(
        "run",
        "input",
        "--out",
        "out",
        *USUAL,
        "--sources",
        "kmeans",
        "--params",
        "idnc.learning_rate=1e30",
    )
    assert result.exit_code == 1
    assert result.output.splitlines()[-1].startswith("Error: IDNC diverged")
    assert (project.folder / "out/latest").resolve() == first.folder
    assert project.tracked_runs()[1][0].info.status == "FAILED"


def test_a_bad_truth_stops_the_run_before_the_sources(project):
    (project.folder / "wrong.csv").write_text("id,label\nnobody,a\n")
    result = project.invoke("run", "input", "--out", "early", *USUAL, "--truth", "wrong.csv")
    assert "no item's id (1: 'nobody')" in result.output
    assert not (project.folder / "early/04_feature").exists()


def test_the_paper_environment(project):
    results = project.run("paper", *USUAL, "--env", "paper")
    assert results.csv("sources").source.tolist() == ["cc", "scan", "spice"]
    assert results.metrics["accuracy"] > 0.85
    logged = project.tracked_runs()[1][0].data.params
    assert (logged["ccnc.weighting"], logged["idnc.beta"], logged["ccnc.min_steps"]) == (
        "inverse",
        "0.5",
        "80",
    )


def test_mlflow_gets_a_table_for_many_sources_and_accuracy_means_held_out(project):
    labels = project.truth.label.factorize()[0]
    crowd = pd.DataFrame({f"w{k}": planted.flipped(labels, 0.2, k) for k in range(40)})
    crowd.assign(id=project.truth.id).to_csv(project.folder / "crowd.csv", index=False)
    project.truth.assign(label=labels).to_csv(project.folder / "codes.csv", index=False)
    results = project.run("crowd", "--votes", "crowd.csv", "--truth", "codes.csv")
    client, runs = project.tracked_runs()
    (run,) = [run for run in runs if run.data.tags["run_id"] == results.folder.name]
    assert len({run.info.run_name for run in runs}) == len(runs)
    assert not [key for key in run.data.metrics if "w7" in key or key == "accuracy"]
    assert run.data.metrics["fitted.result.accuracy"] == results.metrics["accuracy"]
    table = client.load_table(run.info.experiment_id, "sources.json", [run.info.run_id])
    assert table.accuracy.tolist() == pytest.approx([0.8] * 40)
    assert table.weight.gt(0).all()
