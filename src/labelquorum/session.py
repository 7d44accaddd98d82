"""Kedro's session and configuration, made to check parameters first and to fail in one line."""

import os
from pathlib import Path
from typing import Any

import click
import mlflow
from filelock import FileLock
from kedro.config import OmegaConfigLoader
from kedro.framework.context import KedroContext
from kedro.framework.session import KedroSession
from kedro.io import DatasetError

from labelquorum.encoders.cache import cache_folder
from labelquorum.errors import InputError
from labelquorum.parameters import parse_parameters


class Configuration(OmegaConfigLoader):
    """Checks and completes the parameters, and places the catalog and the MLflow store."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        config = super().__getitem__(key)
        if key == "parameters":
            parameters = parse_parameters(config)
            if "://" in parameters.out:
                raise InputError(f"out must be a local folder, not {parameters.out}")
            return parameters.model_dump() | {
                "out": str(Path(parameters.out).expanduser().absolute())
            }
        if key == "catalog":
            out = Path(self["parameters"]["out"])
            return {
                name: entry | {"filepath": str(out / entry["filepath"])}
                if "filepath" in entry
                else entry
                for name, entry in config.items()
            }
        if key == "mlflow" and not config.setdefault("server", {}).get("mlflow_tracking_uri"):
            store = (
                os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{Path('mlflow.db').absolute()}"
            )
            config["server"]["mlflow_tracking_uri"] = store
        return config


class Session(KedroSession):
    def load_context(self) -> KedroContext:
        self._get_config_loader()["parameters"]  # a typo need not wait for MLflow
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # its own 7 take 4 minutes
        cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        # Two first runs at once would both create the store's tables.
        with FileLock(cache_folder() / "mlflow.lock"):
            try:
                return super().load_context()
            except mlflow.MlflowException as error:
                raise InputError(
                    f"MLflow at {mlflow.get_tracking_uri()}: {error.message[:300]}"
                ) from error

    def run(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        before = mlflow.active_run()
        try:
            return super().run(*args, **kwargs)
        except BaseException as error:
            if mlflow.active_run() and not before:  # MLflow would call an interrupted run finished
                mlflow.end_run("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            cause = error.__cause__ if isinstance(error, DatasetError) else error
            if isinstance(cause, InputError | OSError):
                raise click.ClickException(" ".join(str(cause).splitlines())) from error
            raise
