"""Kedro's session and configuration, made to check parameters first and to fail in one line."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click
import mlflow
from filelock import FileLock
from kedro.config import OmegaConfigLoader
from kedro.framework.context import KedroContext
from kedro.framework.session import KedroSession
from kedro.io import DatasetError
from kedro.runner import SequentialRunner
from safetensors import SafetensorError
from sqlalchemy.exc import OperationalError

from labelquorum.common.interrupts import interruptible
from labelquorum.errors import InputError, one_line
from labelquorum.parameters import parse_parameters
from labelquorum.project.hooks import RUN_HOOKS
from labelquorum.project.reuse import ReusingRunner
from labelquorum.project.tracking import create_store
from labelquorum.storage.cache import cache_folder
from labelquorum.storage.remote import is_remote
from labelquorum.storage.runs import Runs

# What the input, the disk or a server can cause. Anything else is a bug, and keeps its traceback.
EXPECTED = (InputError, OSError, SafetensorError, sqlite3.OperationalError, OperationalError)


class Configuration(OmegaConfigLoader):
    """Checks and completes the parameters, and places the catalog and the MLflow store."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        config = super().__getitem__(key)
        if key == "parameters":
            parameters = parse_parameters(config)
            out = parameters.out if is_remote(parameters.out) else str(Runs(parameters.out).folder)
            return parameters.model_dump() | {"out": out}
        if key == "catalog":
            folder = Runs(self["parameters"]["out"]).folder
            return {
                name: entry | {"filepath": str(folder / entry["filepath"])}
                if "filepath" in entry
                else entry
                for name, entry in config.items()
            }
        if key == "mlflow":
            server = config.setdefault("server", {})
            server["mlflow_tracking_uri"] = (
                server.get("mlflow_tracking_uri")
                or os.environ.get("MLFLOW_TRACKING_URI")
                or f"sqlite:///{Path('mlflow.db').absolute()}"
            )
            create_store(server["mlflow_tracking_uri"])
        return config


class Session(KedroSession):
    def load_context(self) -> KedroContext:
        self._get_config_loader()["parameters"]  # a typo need not wait for MLflow
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # its own 7 take 4 minutes
        cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        # Two first runs at once would both create the experiment.
        with FileLock(cache_folder() / "mlflow.lock"):
            return super().load_context()

    def run(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if type(kwargs.get("runner")) in (SequentialRunner, type(None)):
            kwargs["runner"] = ReusingRunner(RUN_HOOKS.on_node)
        before = mlflow.active_run()
        with closing(RUN_HOOKS.held):
            try:
                with interruptible():
                    return super().run(*args, **kwargs)
            except BaseException as error:
                if mlflow.active_run() and not before:  # MLflow would call the run finished
                    with suppress(Exception):
                        mlflow.end_run(
                            "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
                        )
                if message := _explained(error):
                    raise click.ClickException(message) from error
                raise


def _explained(error: BaseException) -> str | None:
    cause = error
    while isinstance(cause, DatasetError) and cause.__cause__:
        cause = cause.__cause__
    if isinstance(cause, mlflow.MlflowException):
        return f"MLflow at {mlflow.get_tracking_uri()}: {one_line(cause)}"
    return " ".join(str(cause).splitlines()) if isinstance(cause, EXPECTED) else None
