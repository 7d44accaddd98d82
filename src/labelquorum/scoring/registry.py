"""Fetches a model that MLflow holds."""

from pathlib import Path

import mlflow

from labelquorum.errors import InputError, one_line
from labelquorum.storage import remote

MODEL_URIS = ("models:/", "runs:/")


def fetch_model(location: str) -> str | Path:
    """Download the model at an MLflow URI, and run none of its code. Other locations pass."""
    if not location.startswith(MODEL_URIS):
        return location
    try:
        return Path(mlflow.artifacts.download_artifacts(location, dst_path=str(remote.scratch())))
    except (mlflow.MlflowException, OSError) as error:
        raise InputError(f"model={location}: {one_line(error)}") from error
