"""The report, the MLflow UI and Kedro-Viz in a browser. Nothing may leave 127.0.0.1."""

import json
import shutil
import subprocess
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import planted
import pytest
from playwright.sync_api import expect, sync_playwright
from servers import BIN, free_port, serving, tracking_server

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
STAGES = ["ingest", "embed", "infer_labels", "idnc", "ccnc", "calibrate", "evaluate"]
LAYERS = [
    "intermediate",
    "primary",
    "feature",
    "model_input",
    "models",
    "model_output",
    "reporting",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    for seed in "01":
        command = [
            BIN / "labelquorum",
            "run",
            "sample:digits",
            "--out",
            "data",
            "--holdout",
            "0.25",
            "--seed",
            seed,
        ]
        subprocess.run(command, cwd=folder, check=True)
    return folder


@pytest.fixture
def page(request, tmp_path):
    """Leaves a screenshot in the test's folder."""
    with sync_playwright() as playwright:
        only_local = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[only_local]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 1300})
        expect.set_options(timeout=60_000)
        yield page
        page.screenshot(path=tmp_path / "page.png", full_page=True)


def test_the_report_needs_no_network(folder, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report := (folder / "data/latest/report.html").as_uri())
    expect(page.get_by_role("heading", name="1,797 items in 10 classes")).to_be_visible()
    assert page.evaluate("[...document.images].map(one => one.naturalWidth > 300)") == [True] * 2
    assert [url for url in asked if not url.startswith("data:")] == [report]


def test_a_class_opens_from_the_map_and_text_stays_text(tmp_path, page):
    (texts, truth), hostile = planted.texts(40), "<img src=x onerror=alert(1)>"
    names = np.array([hostile, "food", "space"])
    votes = {f"{hostile}{k}": names[planted.flipped(truth, 0.03 * k, k)] for k in range(1, 16)}
    table = pd.DataFrame({"text": [f"<script>alert(1)</script> {text}" for text in texts]})
    table.assign(t=names[truth]).to_csv(tmp_path / "posts.csv", index=False)
    pd.DataFrame(votes).to_csv(tmp_path / "votes.csv", index=False)
    run = [BIN / "labelquorum", "run", "posts.csv", "--out", "out", "--votes", "votes.csv"]
    subprocess.run([*run, "--truth", "t"], cwd=tmp_path, check=True)

    page.goto((tmp_path / "out/latest/report.html").as_uri())
    assert page.locator("script, img[src='x']").count() == 0
    assert page.locator(".lead h2").all_text_contents()[0] == "How good are the labels?"
    expect(page.get_by_text(f"the worst is {hostile}15")).to_be_visible()
    assert page.locator(".sources tr").count() == 1 + 15
    opened = page.locator("#class-0")
    expect(opened).to_be_hidden()
    page.locator("svg a.name text", has_text="<img").click()
    expect(opened.get_by_text("<script>alert(1)</script>").first).to_be_visible()
    page.set_viewport_size({"width": 420, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


def names_of_runs(folder):
    paths = sorted(folder.glob("data/runs/*/metrics.json"))
    return [json.loads(path.read_text())["run"]["name"] for path in paths]


def see_pipeline(page, port):
    page.goto(f"http://127.0.0.1:{port}")
    page.wait_for_selector(".pipeline-layer-name", state="attached")
    nodes = page.locator(".pipeline-node--task .pipeline-node__text").all_text_contents()
    assert set(STAGES) <= set(nodes)
    assert page.locator(".pipeline-layer-name").all_text_contents() == LAYERS


def test_kedro_viz_shows_the_stages_and_layers(page):
    port = free_port()
    with serving([BIN / "kedro", "viz", "run", "--no-browser", "--port", str(port)], ROOT, port):
        see_pipeline(page, port)


def test_labelquorum_ui_shows_the_pipeline_and_the_runs(folder, page):
    viz, tracking = free_port(), free_port()
    command = [BIN / "labelquorum", "ui", "--viz-port", str(viz), "--mlflow-port", str(tracking)]
    with serving(command, folder, viz, tracking):
        see_pipeline(page, viz)
        page.goto(f"http://127.0.0.1:{tracking}/#/experiments/1/runs")
        for name in names_of_runs(folder):
            expect(page.get_by_text(name).first).to_be_visible()
        page.get_by_text(name).first.click()
        for shown in ("gamma.spectral", "accuracy", "ccnc.alpha"):
            expect(page.get_by_text(shown, exact=True).first).to_be_attached()


def test_kedro_viz_previews_tables_and_plots(folder, page, tmp_path):
    viz, tracking = free_port(), free_port()
    command = [BIN / "labelquorum", "ui", "--viz-port", str(viz), "--mlflow-port", str(tracking)]
    with serving(command, folder, viz, tracking):
        nodes = page.request.get(f"http://127.0.0.1:{viz}/api/main").json()["nodes"]
        ids = {node["name"]: node["id"] for node in nodes if node["type"] == "data"}
        for name, cell in (("sources", "spectral"), ("labels", "cluster_"), ("loss_curves", None)):
            page.goto(f"http://127.0.0.1:{viz}/?pid=__default__&sid={ids[name]}")
            panel = page.locator(".pipeline-metadata")
            shown = (
                panel.locator("td", has_text=cell) if cell else panel.locator("img[src^='data:']")
            )
            shown.first.wait_for()  # `expect` trips over a property of this page's own named labels
            page.screenshot(path=tmp_path / f"{name}.png")
            if cell:
                table, room = (one.bounding_box() for one in (panel.locator("table"), panel))
                assert table["x"] + table["width"] <= room["x"] + room["width"]
        (holdout,) = [node["id"] for node in nodes if node["name"] == "params:holdout"]
        about = page.request.get(f"http://127.0.0.1:{viz}/api/nodes/{holdout}").json()
        assert about["parameters"] == {"holdout": 0.25}

        runs = mlflow.MlflowClient(f"sqlite:///{folder}/mlflow.db").search_runs(["1"])
        compared = json.dumps([run.info.run_id for run in runs])
        page.goto(f'http://127.0.0.1:{tracking}/#/compare-runs?runs={compared}&experiments=["1"]')
        for shown in (
            "Comparing 2 Runs",
            names_of_runs(folder)[1],
            "fitted.majority_vote.accuracy",
        ):
            expect(page.get_by_text(shown).first).to_be_attached()


def test_a_tracking_server_named_in_the_configuration(tmp_path):
    port, work = free_port(), tmp_path / "work"
    shutil.copytree(ROOT / "conf", work / "conf")
    (work / "conf/local/mlflow.yml").write_text(
        f"server:\n  mlflow_tracking_uri: http://ann:hunter2@127.0.0.1:{port}\n"
    )
    run = [BIN / "labelquorum", "run", "sample:digits", "--out", "out", "--conf-source", "conf"]

    down = subprocess.run(run, cwd=work, capture_output=True, text=True)
    assert down.returncode == 1
    assert down.stderr.splitlines()[-1].startswith(f"Error: MLflow at http://***@127.0.0.1:{port}")

    with serving(tracking_server(port), tmp_path, port):
        up = subprocess.run(run, cwd=work, check=True, capture_output=True, text=True)
        client = mlflow.MlflowClient(f"http://127.0.0.1:{port}")
        (logged,) = client.search_runs([client.get_experiment_by_name("labelquorum").experiment_id])
        assert logged.data.metrics["fitted.result.accuracy"] > 0.8
        assert "report.html" in [
            artifact.path for artifact in client.list_artifacts(logged.info.run_id)
        ]
    assert not (work / "mlflow.db").exists()
    assert "hunter2" not in down.stdout + down.stderr + up.stdout + up.stderr
    stored = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "mlflow.yml"]
    assert not [path for path in stored if b"hunter2" in path.read_bytes()]
