"""What version 0.2 left on users' disks: an `out`, a logged model and a configuration folder."""

import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml
from project import QUICK, Results

from labelquorum.cli import PACKAGED_CONF

STORED = Path(__file__).parents[1] / "stored"
RELEASE, MODEL = STORED / "release-0.2", STORED / "format-1"
USUAL = ["--classes", "3", "--sources", "kmeans"]
TEXTS = ["goal match team", "soup bread oven", "orbit planet comet"]
FEATURES = np.eye(3, 2)


@pytest.fixture
def old(tmp_path):
    """Return an `out` of one run. Its model is real, and its other entries are placeholders."""
    out, versions = tmp_path / "old", json.loads((RELEASE / "versions.json").read_text())
    catalog = yaml.safe_load((RELEASE / "catalog.yml").read_text())
    run = out / "runs" / versions["model"]
    run.mkdir(parents=True)
    for name, version in versions.items():
        entry = Path(catalog[name]["filepath"])
        path = out / entry / version / entry.name
        path.parent.mkdir(parents=True)
        if "record" in catalog[name]:
            shutil.copytree(MODEL, path, ignore=lambda *_: ["expected.json"])
        elif entry.suffix:
            path.write_text("id,label\n1,\n")
        if name in ("labels", "sources", "confusions", "classes", "review", "report", "model"):
            (shutil.copytree if path.is_dir() else shutil.copy)(path, run / path.name)
    (run / "metrics.json").write_text("{}")
    shutil.copy(RELEASE / "versions.json", run)
    (out / "latest").symlink_to(run.relative_to(out))
    (out / "running").mkdir()
    return out


def assert_as_released(labels):
    expected = json.loads((MODEL / "expected.json").read_text())
    assert labels.label.tolist() == ["sport", "food", "space"]
    assert labels.filter(regex="^p_").to_numpy().tolist() == [
        pytest.approx(row, abs=1e-4) for row in expected
    ]


def test_an_old_out_scores_as_it_did_takes_a_refit_and_is_pruned(project, old, tmp_path):
    pd.DataFrame({"text": TEXTS}).to_csv(tmp_path / "items.csv", index=False)
    np.save(tmp_path / "features.npy", FEATURES)
    assert_as_released(project.score(str(tmp_path), str(old)).labels)

    review = (old / "latest/review.csv").resolve()
    review.write_text("id,label\n1,food\n")
    refit = project.run(str(old), *USUAL)
    assert project.invoke("prune", "--out", str(old), "--keep", "1").exit_code == 0
    assert [path.read_text() for path in refit.folder.glob("filled_in/*")] == [review.read_text()]
    assert not list(project.folder.glob("mlruns/**/filled_in"))
    assert list(review.parent.iterdir()) == [review]
    assert {path.name for path in old.glob("0*/*/*")} == {refit.folder.name}


@pytest.mark.parametrize("start", [["--from-nodes", "ccnc"], ["--nodes", "idnc"]])
def test_starting_at_a_stage_of_an_old_out_says_what_to_do(project, old, start):
    result = project.kedro_run(*start, "--params", f"out={old}")
    assert result.exit_code == 1
    assert "run the whole pipeline once" in result.output.splitlines()[-1].lower()


def test_an_old_pyfunc_model_loads_and_predicts(tmp_path):
    (tmp_path / "code.zip").touch()  # the installed package wins over the stored code
    mlflow.pyfunc.save_model(
        tmp_path / "logged",
        python_model=str(RELEASE / "pyfunc.py"),
        artifacts={"model": str(MODEL), "code": str(tmp_path / "code.zip")},
        model_config={"coverage": 0.9, "per_class": False},
        pip_requirements=[],
    )
    request = pd.DataFrame({"text": TEXTS, "features": FEATURES.tolist()})
    assert_as_released(mlflow.pyfunc.load_model(str(tmp_path / "logged")).predict(request))


def test_a_configuration_folder_that_was_copied_from_the_old_version(project, tmp_path):
    conf = shutil.copytree(PACKAGED_CONF, tmp_path / "conf")
    shutil.copy(RELEASE / "catalog.yml", conf / "base")
    (conf / "local/parameters.yml").write_text("holdout: 0.5")
    parameters = f"data=input,out={tmp_path},classes=3,sources=kmeans,{QUICK}"
    result = project.kedro_run("--conf-source", str(conf), "--params", parameters)
    assert result.exit_code == 0, result.output
    assert Results(tmp_path / "latest", "").labels.held_out.sum() == 90
