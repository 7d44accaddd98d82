"""An object store, a Dask cluster and MLflow's model server, each started here on 127.0.0.1."""

import json
import os
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import ExitStack

import fsspec
import numpy as np
import pandas as pd
import planted
import pytest
from servers import BIN, free_port, serving

from labelquorum.common import cluster
from labelquorum.scoring import batch

pytestmark = pytest.mark.slow

USUAL = ["--classes", "3", "--sources", "kmeans"]


def probabilities(labels):
    return labels.filter(regex="^p_").to_numpy()


@pytest.fixture
def s3(monkeypatch, tmp_path):
    port = free_port()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    with serving([BIN / "moto_server", "-H", "127.0.0.1", "-p", str(port)], tmp_path, port):
        store = fsspec.filesystem("s3")
        store.mkdir("bucket")
        yield store


def test_data_results_and_models_in_an_object_store(project, s3, monkeypatch):
    def run(*arguments):
        result = project.invoke(*arguments)
        s3.invalidate_cache()
        return result

    def latest(out):
        return pd.read_parquet(
            f"s3://bucket/{out}/{s3.read_text(f'bucket/{out}/latest')}/labels.parquet"
        )

    s3.put(str(project.folder / "input"), "bucket/input", recursive=True)
    fit = ["run", "s3://bucket/input", "--out", "s3://bucket/out", *USUAL]
    assert "result, fitted items" in run(*fit).output
    first = latest("out")
    assert run(*fit).exit_code == 0
    pointer = s3.read_text("bucket/out/latest")
    assert "ccnc" in json.loads(s3.read_text(f"bucket/out/{pointer}/metrics.json"))["reused"]

    score = ["score", "s3://bucket/input/items.parquet", "--model", "s3://bucket/out", "--out"]
    assert run(*score, "s3://bucket/scored").exit_code == 0
    assert (latest("scored").label == first.label).mean() > 0.95
    assert "holds a fitted run" in run(*score, "s3://bucket/out").output
    assert "does not exist" in run("run", "s3://bucket/none", "--out", "x", *USUAL).output
    assert "Stage" not in (lost := run(*fit[:3], "s3://none/out", *USUAL)).output
    assert lost.output.startswith("Error: s3://none/out")

    with monkeypatch.context() as patch:
        patch.setattr(type(s3), "_put_file", lambda *_, **__: 1 / 0)
        assert run(*fit, "--seed", "1").exit_code == 1
    assert s3.read_text("bucket/out/latest") == pointer
    run("prune", "--out", "s3://bucket/out", "--keep", "1")
    assert s3.glob("bucket/out/runs/2*") == [f"bucket/out/{pointer}"]
    assert latest("out").equals(first)


@pytest.fixture
def dask(tmp_path):
    """A scheduler's address and two workers, which have a cache of their own."""
    port, workers = free_port(), []
    local = ["--host", "127.0.0.1", "--no-dashboard"]
    scheduler = [BIN / "dask", "scheduler", *local, "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(serving([*scheduler, "--port", str(port)], tmp_path, port))
        for own in (free_port(), free_port()):
            command = ["env", f"LABELQUORUM_CACHE={tmp_path}/workers", "OMP_NUM_THREADS=1"]
            command += [BIN / "dask", "worker", f"tcp://127.0.0.1:{port}", *local, "--no-nanny"]
            command += [
                "--dashboard-address",
                "127.0.0.1:0",
                "--nthreads",
                "1",
                "--worker-port",
                str(own),
            ]
            workers.append(stack.enter_context(serving(command, tmp_path, own)))
        yield f"tcp://127.0.0.1:{port}", workers


def test_encoding_and_scoring_on_a_cluster_that_loses_a_worker(
    project, dask, tiny_bert, tmp_path, monkeypatch
):
    address, workers = dask
    pd.DataFrame({"text": planted.texts(700)[0]}).to_parquet(project.folder / "texts.parquet")
    options = [*USUAL, "--encoder", tiny_bert()]
    alone = project.run("alone", *options, data="texts.parquet")
    expected = project.score("texts.parquet", "alone").labels

    monkeypatch.setenv("LABELQUORUM_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(
        "labelquorum.encoders.pretrained._text_network", None
    )  # not in this process
    spread = project.run("spread", *options, "--scheduler", address, data="texts.parquet")
    assert probabilities(spread.labels) == pytest.approx(probabilities(alone.labels), abs=1e-3)

    def killing(*arguments):
        for done, result in enumerate(cluster.spread(*arguments)):
            if done == 5:
                os.kill(workers[0].pid, signal.SIGKILL)
            yield result

    monkeypatch.setattr(batch, "ENCODED_ROWS", 100)
    monkeypatch.setattr(batch, "spread", killing)
    scored = project.score("texts.parquet", "alone", "--scheduler", address).labels
    assert workers[0].wait(10) == -signal.SIGKILL
    assert scored.id.equals(expected.id)
    assert probabilities(scored) == pytest.approx(probabilities(expected), abs=1e-4)


def test_without_an_address_dask_is_not_imported_and_a_dead_one_is_an_error(project):
    script = f"""
import sys
from labelquorum.cli import main
main(["run", "input", "--out", "plain", *{USUAL}], standalone_mode=False)
assert not {{"dask", "distributed"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=project.folder, check=True)
    address = f"tcp://127.0.0.1:{free_port()}"
    result = project.invoke("run", "input", "--out", "no", *USUAL, "--scheduler", address)
    assert result.output.startswith(f"Error: scheduler={address}")


def test_mlflow_serves_the_registered_model(project):
    project.run("served", *USUAL, "--params", "register_as=served")
    expected, port = project.score("input", "served").labels, free_port()
    shutil.rmtree(project.folder / "served")
    command = ["env", f"PATH={BIN}:{os.environ['PATH']}", "MLFLOW_TRACKING_URI=sqlite:///mlflow.db"]
    command += [
        BIN / "mlflow",
        "models",
        "serve",
        "-m",
        "models:/served/1",
        "--env-manager",
        "local",
    ]
    with serving([*command, "--port", str(port)], project.folder, port):
        for body in (
            {"inputs": project.items.drop(columns="id").to_numpy().tolist()},
            {"dataframe_split": project.items.to_dict("split", index=False)},
            {"dataframe_records": project.items.to_dict("records")},
        ):
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/invocations",
                json.dumps(body).encode(),
                {"Content-Type": "application/json"},
            )
            with urllib.request.urlopen(request, timeout=120) as response:
                answer = pd.DataFrame(json.load(response)["predictions"])
            assert np.allclose(probabilities(answer), probabilities(expected), atol=1e-4)
    assert answer.id.tolist() == expected.id.tolist()
