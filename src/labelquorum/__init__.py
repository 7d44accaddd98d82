"""Good labels and a classifier from unlabelled data and several unreliable label sources."""

import os
from typing import Any

# Kedro, MLflow and the Hugging Face libraries report usage unless told not to before their import.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("KEDRO_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# The Hub's client overflows on a time-out of over 24 days, which people set to mean none.
for _name in {"HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"} & set(os.environ):
    if os.environ[_name].isdecimal():
        os.environ[_name] = str(min(int(os.environ[_name]), 2_000_000))

__all__ = ["QuorumClassifier"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `labelquorum --help` does not wait for PyTorch."""
    if name == "QuorumClassifier":
        from labelquorum.estimator import QuorumClassifier

        return QuorumClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
