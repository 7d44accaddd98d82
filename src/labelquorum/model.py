"""A fitted model, and the folder that stores it."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError

from labelquorum.data.items import Items, as_edges
from labelquorum.data.names import as_texts, name_key
from labelquorum.data.rules import Rule
from labelquorum.data.votes import Votes
from labelquorum.encoders.featurizer import Featurizer
from labelquorum.encoders.graph import FittedGraph
from labelquorum.errors import InputError, one_line, refuse
from labelquorum.nn.classifier import Classifier
from labelquorum.storage.records import FIELDS, load_record
from labelquorum.storage.remote import local
from labelquorum.storage.runs import Runs
from labelquorum.uncertainty.conformal import Calibration
from labelquorum.uncertainty.drift import Reference
from labelquorum.verdict.verdict import hear

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Model:
    """The names of these fields, and of theirs, are the stored format: changing one needs a new
    version and a migration in `load`. Format 1 lacks the fields that have defaults."""

    classes: list[str]
    featurizer: Featurizer
    classifier: Classifier
    rules: list[Rule]
    witnesses: dict[str, float] = field(default_factory=dict)  # log-odds of a vote, by source
    calibration: Calibration | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)  # that the items were read from
    reference: Reference | None = None
    graph: FittedGraph | None = None
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, location: str | Path) -> "Model":
        """From a run's `out`, a version in it, or the model folder itself, as a path or a URL."""
        folder = local(Runs(str(location)).latest("model") or location)
        places = [folder / inside for inside in ("", "model", "artifacts/model")]
        if not (place := next((place for place in places if (place / FIELDS).is_file()), None)):
            raise InputError(f"{location} holds no model")
        try:
            version = json.loads((place / FIELDS).read_text())["format_version"]
            if version <= FORMAT_VERSION:
                return load_record(cls, place)
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(f"the model in {location} is damaged: {one_line(error)}") from error
        raise InputError(
            f"{location} has format {version}, newer than {FORMAT_VERSION}: upgrade LabelQuorum"
        )

    def features(
        self, items: Items, ids: pd.Series, links: np.ndarray | None, device: str = "cpu"
    ) -> np.ndarray:
        """Of a batch. The nodes of a graph join the fitted one by (E, 2) `links` between ids."""
        if not len(items):
            return np.zeros((0, self.classifier.hidden_weight.shape[1]), np.float32)
        if self.featurizer.kind != "graph":
            return self.featurizer(items, device)
        links = np.zeros((0, 2), object) if links is None else links
        if self.graph:
            return self.graph.features(self.featurizer, items, as_texts(ids), links, device)
        rows = pd.Index(as_texts(ids)).get_indexer(links.ravel())
        remedy = "A model of format 1 does not hold its graph: score the whole graph, or refit."
        refuse(np.unique(links.ravel()[rows < 0]), "edges", "ids are not in the batch", remedy)
        return self.featurizer(
            replace(items, edges=as_edges(rows.reshape(-1, 2), len(items))), device
        )

    def probabilities(self, items: Items, device: str = "cpu") -> np.ndarray:
        """(N, C), in the order of `classes`."""
        return self.from_features(self.featurizer(items, device), items)

    def from_features(
        self, features: np.ndarray, items: Items, votes: Votes | None = None
    ) -> np.ndarray:
        """The classifier's probabilities, after the saved rules and any known sources' votes."""
        n_items, names = len(features), [name_key(name) for name in self.classes]
        columns = {}
        for rule in self.rules:
            columns[rule.name] = np.zeros((n_items, len(names)), bool)
            columns[rule.name][rule.matches(items)] = np.equal(names, name_key(rule.label))
        fired = Votes.from_columns(columns, n_items, len(names))
        votes = fired.join(votes.without(columns)) if votes else fired
        return hear(self.classifier.probabilities(features), votes, self.witnesses)
