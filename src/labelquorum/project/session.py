"""Kedro's session and configuration, made to check parameters first and to fail in one line."""

import logging
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import mlflow
import yaml
from filelock import FileLock
from kedro.config import MissingConfigException, OmegaConfigLoader
from kedro.framework.context import KedroContext
from kedro.framework.session import KedroSession
from kedro.io import DatasetError
from kedro.runner import ParallelRunner, SequentialRunner
from safetensors import SafetensorError
from sqlalchemy.exc import OperationalError

from labelquorum.common.interrupts import interruptible
from labelquorum.errors import InputError, hide_secrets, one_line
from labelquorum.parameters import parse_parameters
from labelquorum.project.hooks import RUN_HOOKS
from labelquorum.project.identity import recorded_parameters
from labelquorum.project.reuse import ReusingRunner
from labelquorum.project.tracking import create_store
from labelquorum.storage.cache import writable_cache_folder
from labelquorum.storage.prune import CATALOG
from labelquorum.storage.remote import is_remote
from labelquorum.storage.runs import Runs

# What the input, the disk or a server can cause. Anything else is a bug, and keeps its traceback.
EXPECTED = (InputError, OSError, SafetensorError, sqlite3.OperationalError, OperationalError)
VIZ_LOADER = "kedro_viz.integrations.kedro.data_loader"  # imported only to draw a project


class Configuration(OmegaConfigLoader):
    """Checks and completes the parameters, and places the catalog and the MLflow store."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "catalog":
            return self._catalog()
        config = super().__getitem__(key)
        if key == "parameters":
            parameters = parse_parameters(config)
            out = parameters.out if is_remote(parameters.out) else str(Runs(parameters.out).folder)
            shown = _of_latest_run(out) if VIZ_LOADER in sys.modules else {}
            return parameters.model_dump() | shown | {"out": out}
        if key == "mlflow":
            server = config.setdefault("server", {})
            server["mlflow_tracking_uri"] = (
                server.get("mlflow_tracking_uri")
                or os.environ.get("MLFLOW_TRACKING_URI")
                or f"sqlite:///{Path('mlflow.db').absolute()}"
            )
            create_store(server["mlflow_tracking_uri"])
        return config

    def _catalog(self) -> dict[str, Any]:
        """Return the package's entries and the configuration's own, with their files in `out`."""
        catalog = yaml.safe_load(CATALOG.read_text())
        with suppress(MissingConfigException):
            for name, entry in super().__getitem__("catalog").items():
                # A folder that was copied from version 0.2 names classes that have moved.
                if not str(entry.get("type")).startswith("labelquorum.datasets."):
                    catalog[name] = dict(entry)
        folder = Runs(self["parameters"]["out"]).folder
        for entry in catalog.values():
            if "filepath" in entry:
                entry["filepath"] = str(folder / entry["filepath"])
        return catalog


def _of_latest_run(out: str) -> dict[str, Any]:
    """Return the parameters that Kedro-Viz shows beside the results. It runs nothing with them."""
    return recorded_parameters(Runs(out).folder / "latest")


class Session(KedroSession):
    def load_context(self) -> KedroContext:
        self._get_config_loader()["parameters"]  # a typo need not wait for MLflow
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # its own 7 take 4 minutes
        with ExitStack() as held:
            # Two first runs at once would both create the experiment.
            with suppress(PermissionError):  # the cache is shared, and the file is another user's
                held.enter_context(FileLock(writable_cache_folder() / "mlflow.lock"))
            try:
                return super().load_context()
            except ModuleNotFoundError as error:  # the driver of the tracking store's database
                raise InputError(f"MLflow needs {error.name}, which is not installed") from error

    def run(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        runner = kwargs.get("runner") or SequentialRunner()
        if isinstance(runner, ParallelRunner):
            raise click.ClickException(
                "ParallelRunner is not supported, as each stage uses every core: leave it out"
            )
        kwargs["runner"] = ReusingRunner(runner, RUN_HOOKS.on_node)
        before = mlflow.active_run()
        with _logs_without_secrets(), closing(RUN_HOOKS.held):
            try:
                with interruptible():
                    return super().run(*args, **kwargs)
            except BaseException as error:
                if mlflow.active_run() and not before:  # MLflow would call the run finished
                    status = "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
                    with suppress(Exception):
                        mlflow.end_run(status)
                message = _explained(error)
                if message:
                    raise click.ClickException(hide_secrets(message)) from error
                raise


@contextmanager
def _logs_without_secrets() -> Iterator[None]:
    """Blank the passwords in what any library logs. MLflow and its plugin log the tracking URI."""
    make_record = logging.getLogRecordFactory()

    def make_safe_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        with suppress(TypeError, ValueError):  # the handler reports a malformed message
            record.msg, record.args = hide_secrets(record.getMessage()), ()
        return record

    logging.setLogRecordFactory(make_safe_record)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make_record)


def _explained(error: BaseException) -> str | None:
    """Return the one line to show for an error that is no bug."""
    cause = error
    while isinstance(cause, DatasetError) and cause.__cause__:
        cause = cause.__cause__
    if isinstance(cause, mlflow.MlflowException):
        return f"MLflow at {mlflow.get_tracking_uri()}: {one_line(cause)}"
    return " ".join(str(cause).splitlines()) if isinstance(cause, EXPECTED) else None
