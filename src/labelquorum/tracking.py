"""What a run logs to MLflow, beside the parameters that kedro-mlflow logs."""

import re
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Metric


def log_metrics(metrics: Mapping[str, Any]) -> None:
    if mlflow.active_run():
        mlflow.log_metrics(dict(_numbers(metrics)))


def log_curves(curves: Mapping[str, pd.DataFrame]) -> None:
    if run := mlflow.active_run():
        now = int(time.time() * 1000)
        points = [
            Metric(f"{stage}.{name}", value, now, step)
            for stage, table in curves.items()
            for name, step, value in table.itertuples(index=False)
        ]
        mlflow.MlflowClient().log_batch(run.info.run_id, points)


def log_results(folder: Path, parameters: Mapping[str, Any]) -> None:
    if run := mlflow.active_run():
        mlflow.log_artifacts(str(folder))
        mlflow.log_param("out", parameters["out"])
        if run.info.run_name == "__default__":  # unless mlflow.yml names the run
            name = f"{Path(parameters['data']).absolute().name}, seed {parameters['seed']}"
            mlflow.set_tag("mlflow.runName", name)


def _numbers(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{_key(name)}.")
        elif not isinstance(value, str):
            yield prefix + _key(name), value


def _key(name: str) -> str:
    """A name as part of a metric key. One that has to change gets a hash, to stay distinct."""
    safe = re.sub(r"[^\w\- ]", "_", name)[:100]
    return safe if safe == name else f"{safe}_{zlib.crc32(name.encode()):08x}"
