"""Stores a fitted estimator as a folder: its model as a run stores one, and its other state."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from labelquorum.data.rules import Rule
from labelquorum.errors import InputError, one_line
from labelquorum.model import Model
from labelquorum.readers.options import Names
from labelquorum.sources import must_be_named
from labelquorum.storage.records import FIELDS, load_record, save_record
from labelquorum.storage.remote import is_remote, local

MODEL, STATE = "model", "estimator"  # the two folders inside


@dataclass(frozen=True)
class EstimatorState:
    """What a `Model` does not hold of an estimator."""

    parameters: dict[str, Any]
    classes: list[Any]  # as the user wrote them, in the model's order
    label_distributions: np.ndarray | None = None
    sources: dict[str, list[Any]] | None = None
    notes: list[str] | None = None
    n_features: int | None = None
    feature_names: list[str] | None = None
    accepted: np.ndarray | None = None
    shares: dict[str, list[Any]] | None = None

    @classmethod
    def of(cls, estimator: Any, classes: np.ndarray) -> EstimatorState:
        parameters, fitted = estimator.get_params(), vars(estimator)
        if isinstance(parameters["classes"], Mapping):  # JSON would turn integer keys into text
            parameters["classes"] = {"pairs": list(parameters["classes"].items())}
        return cls(
            _plain(parameters),
            _plain(classes),
            fitted.get("label_distributions_"),
            estimator.sources_.to_dict("list") if "sources_" in fitted else None,
            fitted.get("notes_"),
            fitted.get("n_features_in_"),
            _plain(fitted.get("feature_names_in_")),
            fitted.get("accepted_"),
            _plain(estimator.shares_.to_dict("tight")) if "shares_" in fitted else None,
        )

    def arguments(self) -> dict[str, Any]:
        """Return the arguments of the estimator's constructor.

        A stored folder must not choose which code runs or what is paid for, so its functions and
        language models are left out of `sources`.
        """
        classes = self.parameters["classes"]
        is_mapping = isinstance(classes, dict)
        changes = {"classes": dict(classes["pairs"]) if is_mapping else classes}
        sources = TypeAdapter(Names).validate_python(self.parameters.get("sources") or "default")
        harmless = [name for name in sources if not must_be_named(name)]
        if harmless != sources:
            changes["sources"] = harmless or "default"
        return self.parameters | changes

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that were saved."""
        attributes = {
            "label_distributions_": self.label_distributions,
            "sources_": self.sources and pd.DataFrame(self.sources),
            "notes_": self.notes,
            "accepted_": self.accepted,
            "shares_": self.shares and pd.DataFrame.from_dict(self.shares, "tight"),
            "n_features_in_": self.n_features,
            "feature_names_in_": self.feature_names and np.array(self.feature_names, object),
        }
        return {name: value for name, value in attributes.items() if value is not None}


def _plain(value: Any) -> Any:
    """Return `value` in the types that JSON has. A RandomState becomes None."""

    def converted(part: Any) -> Any:
        if isinstance(part, np.random.RandomState):
            return None
        if isinstance(part, np.generic | np.ndarray):
            return part.tolist()
        if isinstance(part, Rule):
            return asdict(part)
        return list(part) if isinstance(part, Iterable) else str(part)

    return json.loads(json.dumps(value, default=converted))


def save_estimator(model: Model, state: EstimatorState, location: str | PathLike[str]) -> None:
    """Write into a folder, which may hold an earlier save but nothing else of those names."""
    if is_remote(fspath(location)):
        raise InputError(f"{location}: save into a folder on disk, and copy that")
    folder = Path(location)
    is_ours = (folder / STATE / FIELDS).is_file()
    if not is_ours and any((folder / name).exists() for name in (MODEL, STATE, "latest")):
        raise InputError(f"{folder} holds something other than a saved estimator: choose another")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as draft:
        for name, record in ((MODEL, model), (STATE, state)):
            save_record(record, Path(draft) / name)
        for name in (STATE, MODEL):
            if (folder / name).exists():
                shutil.rmtree(folder / name)
            (Path(draft) / name).rename(folder / name)


def load_state(location: str) -> EstimatorState | None:
    """Return None for a folder that the estimator did not save, such as a run's `out`."""
    folder = local(location)
    if not (folder / STATE).is_dir():
        return None
    try:
        return load_record(EstimatorState, folder / STATE)
    except Exception as error:  # JSON, safetensors and pydantic each have their own
        raise InputError(f"the estimator in {folder} is damaged: {one_line(error)}") from error
