"""Kills, full disks and servers that go away. `latest` must stay whole through all of them."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from project import QUICK, Project, Results
from servers import BIN, free_port, serving, tracking_server

from labelquorum.model import Model

pytestmark = pytest.mark.slow

USUAL = ["--classes", "3", "--sources", "kmeans"]


def start(project, *arguments, **options):
    command = [BIN / "labelquorum", "run", "input", "--out", "out", *USUAL, "--params", QUICK]
    return subprocess.Popen(
        [*command, *arguments], cwd=project.folder, stderr=subprocess.PIPE, text=True, **options
    )


def reach(run, stage):
    next(line for line in run.stderr if line.startswith(f"Stage {stage}"))


def whole_latest(project):
    latest = Results(project.folder / "out/latest", "")
    assert len(latest.labels) == latest.csv("classes")["items"].sum() == 180
    assert (latest.folder / "report.html").read_text().strip().endswith("</html>")
    assert len(Model.load(latest.folder).classes) == 3
    return latest


def test_kills_at_ten_points_leave_latest_whole_and_nothing_broken_to_trust(tmp_path):
    project = Project(tmp_path)
    with start(project) as run:
        reach(run, "ingest")
        began = time.monotonic()
        assert run.wait() == 0
    duration, resumed = time.monotonic() - began, 0
    for seed, share in enumerate(np.linspace(0.02, 0.95, 10), start=1):
        with start(project, "--seed", str(seed)) as run:
            reach(run, "ingest")
            time.sleep(share * duration)
            run.kill()
        whole_latest(project)
        again = project.run("out", *USUAL, "--seed", str(seed))
        clean = project.run(f"clean{seed}", *USUAL, "--seed", str(seed))
        assert np.array_equal(again.labels.confidence, clean.labels.confidence)
        resumed += 0 < len(again.metrics["reused"]) < 6
    assert resumed
    assert {run.info.status for run in project.tracked_runs()[1]} == {"FINISHED", "KILLED"}


def test_a_kill_while_the_mlflow_store_is_made_leaves_no_half_of_it(tmp_path):
    project = Project(tmp_path)
    with start(project) as run:
        while not any(path.stat().st_size > 20_000 for path in tmp_path.glob("*mlflow.db*[0-9b]")):
            assert run.poll() is None
        run.kill()
    assert not (tmp_path / "mlflow.db").exists()
    project.run("out", *USUAL)


def test_a_full_disk_fails_in_one_line(tmp_path):
    project = Project(tmp_path)
    before = project.run("out", *USUAL).folder
    np.save(tmp_path / "wide.npy", np.random.default_rng(0).normal(size=(180, 8000)))

    def no_file_over_3_mb():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    with start(project, "--features", "wide.npy", preexec_fn=no_file_over_3_mb) as run:
        assert run.stderr.read().splitlines()[-1].startswith("Error: ")
        assert run.wait() == 1
    assert whole_latest(project).folder == before
    assert project.tracked_runs()[1][0].info.status == "FAILED"
    project.run("out", *USUAL, "--features", "wide.npy")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_marked_killed(tmp_path, stop):
    project = Project(tmp_path)
    before = project.run("out", *USUAL).folder

    def heed():  # a background job ignores Ctrl-C, and a job's runner may block it
        signal.signal(stop, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [stop])

    with start(project, "--params", "ccnc.min_steps=100000", preexec_fn=heed) as run:
        reach(run, "ccnc")
        run.send_signal(stop)
        try:
            output = run.communicate(timeout=60)[1]
        finally:
            run.kill()
    assert run.returncode == 1, output
    assert whole_latest(project).folder == before
    assert project.tracked_runs()[1][0].info.status == "KILLED"


def test_results_are_written_when_the_tracking_server_goes_down_midway(tmp_path):
    project, port = Project(tmp_path), free_port()
    with serving(tracking_server(port), tmp_path, port):
        run = start(project, env=os.environ | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"})
        reach(run, "embed")
    with run:
        assert "MLflow's record of this run is incomplete" in run.stderr.read()
        assert run.wait() == 0
    whole_latest(project)
