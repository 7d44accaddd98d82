import json
from pathlib import Path

import click
import mlflow
import pandas as pd
import planted
import pytest
from click.testing import CliRunner

from labelquorum import __main__ as module
from labelquorum.cli import main

QUICK = "idnc.min_steps=40,ccnc.min_steps=80"


class Project:
    """A working folder with planted features in `input/`, and the command run in this process."""

    def __init__(self, folder):
        self.folder = folder
        features, truth = planted.blobs([70, 60, 50], gap=3.5)
        ids = [f"{k:04}" for k in range(180, 0, -1)]
        self.items = pd.DataFrame(features).add_prefix("f").assign(id=ids)
        self.truth = pd.DataFrame({"id": ids, "label": [f"true {label}" for label in truth]})
        (folder / "input").mkdir()
        self.items.to_parquet(folder / "input/items.parquet")
        self.truth.to_csv(folder / "input/truth.csv", index=False)

    def invoke(self, *arguments, command=main):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            for name in (
                "LABELQUORUM_CONF",
                "KEDRO_LOGGING_CONFIG",
                "MLFLOW_TRACKING_URI",
                "MLFLOW_EXPERIMENT_ID",
            ):
                patch.setenv(name, "")  # so that what the run sets is undone
                patch.delenv(name)
            return CliRunner().invoke(command, arguments, catch_exceptions=False)

    def kedro_run(self, *arguments):
        """Run `python -m labelquorum`, which hands its options to Kedro's own command."""
        command = click.Command("module", callback=lambda: module.main(list(arguments)))
        return self.invoke(command=command)

    def run(self, out, *arguments, data="input"):
        result = self.invoke("run", data, "--out", out, "--params", QUICK, *arguments)
        assert result.exit_code == 0, result.output
        return Results(self.folder / out / "latest", result.output)

    def score(self, data, model, *arguments, out="scored"):
        result = self.invoke("score", data, "--model", model, "--out", out, *arguments)
        assert result.exit_code == 0, result.output
        return Results(self.folder / out / "latest", result.output)

    def tracked_runs(self):
        client = mlflow.MlflowClient(f"sqlite:///{self.folder}/mlflow.db")
        return client, client.search_runs(
            [client.get_experiment_by_name("labelquorum").experiment_id]
        )


class Results:
    def __init__(self, latest, output):
        self.folder, self.output = Path(latest).resolve(), output
        self.labels = pd.read_parquet(self.folder / "labels.parquet")
        self.metrics = json.loads((self.folder / "metrics.json").read_text())

    def csv(self, name):
        return pd.read_csv(self.folder / f"{name}.csv", dtype={"id": str})
