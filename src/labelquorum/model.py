"""A fitted model, and the folder that stores it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labelquorum.classifier import Classifier
from labelquorum.data.items import Items
from labelquorum.data.rules import Rule
from labelquorum.encoders.featurizer import Featurizer
from labelquorum.errors import InputError
from labelquorum.records import FIELDS, load_record

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    """The names of these fields, and of theirs, are the stored format: changing one needs a new
    version and a migration in `load`."""

    classes: list[str]
    featurizer: Featurizer
    classifier: Classifier
    rules: list[Rule]
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, folder: str | Path) -> "Model":
        """From a run's `out` folder, a version in it, or the model folder itself."""
        places = [Path(folder) / inside for inside in ("latest/model", "model", "")]
        if not (place := next((place for place in places if (place / FIELDS).is_file()), None)):
            raise InputError(f"{folder} holds no model")
        if (version := json.loads((place / FIELDS).read_text())["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{place} has format {version}, newer than {FORMAT_VERSION}: upgrade LabelQuorum"
            )
        return load_record(cls, place)

    def probabilities(self, items: Items, device: str = "cpu") -> np.ndarray:
        """(N, C), in the order of `classes`."""
        return self.classifier.probabilities(self.featurizer(items, device))
