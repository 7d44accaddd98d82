import pandas as pd
import pytest
from project import QUICK

from labelquorum import stages

USUAL = ["--classes", "3", "--sources", "kmeans,spectral", "--params", QUICK]


def test_compare_prints_a_table_and_logs_nested_runs_that_equal_plain_ones(project, monkeypatch):
    inferences, collect = [], stages.collect_votes
    monkeypatch.setattr(stages, "collect_votes", lambda *a: inferences.append(a) or collect(*a))
    methods = ["quorum", "quorum:no_ccnc", "majority_vote", "peer_loss:idnc"]
    result = project.invoke(
        "compare", "input", *USUAL, "--methods", ",".join(methods), "--seeds", "2"
    )
    assert len(inferences) == 1
    rows = pd.read_csv(project.folder / "comparison/latest/comparison.csv")
    assert rows.method.tolist() == methods * 2
    for method, mean in rows.groupby("method").accuracy.mean().items():
        (line,) = [line for line in result.output.splitlines() if line.split()[:1] == [method]]
        assert f"{100 * mean:.1f} ±" in line

    *children, parent = project.tracked_runs()[1]
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert sorted(run.data.metrics["nmi"] for run in children) == pytest.approx(sorted(rows.nmi))
    assert parent.data.metrics["quorum.accuracy"] == pytest.approx(rows.accuracy[[0, 4]].mean())

    options = ["--holdout", "0.25", "--method", "peer_loss", "--params", "idnc.enabled=true"]
    assert project.run("plain", *USUAL, *options).metrics["nmi"] == pytest.approx(rows.nmi[3])


def test_a_baseline_skips_idnc_and_the_majority_vote_is_the_label(project):
    results = project.run("vote", *USUAL, "--method", "majority_vote")
    assert results.metrics["agreement"] == 1
    assert project.tracked_runs()[1][0].data.params["idnc.enabled"] == "False"


def test_comparing_without_a_truth_stops_before_the_long_work(project):
    result = project.invoke("compare", "input/items.parquet", *USUAL, "--out", "none")
    assert "needs a truth" in result.output
    assert not (project.folder / "none/04_feature").exists()
