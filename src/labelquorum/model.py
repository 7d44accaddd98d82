"""A fitted model, and the folder that stores it."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError

from labelquorum.data.items import Items, as_edges
from labelquorum.data.names import as_texts, class_key
from labelquorum.data.opinions import are_named
from labelquorum.data.rules import Rule
from labelquorum.data.voters import Voters
from labelquorum.data.votes import Votes
from labelquorum.encoders.featurizer import Featurizer
from labelquorum.encoders.graph import FittedGraph
from labelquorum.errors import InputError, one_line, refuse
from labelquorum.nn.classifier import Classifier
from labelquorum.sources.voters import new_votes
from labelquorum.storage.records import FIELDS, load_record
from labelquorum.storage.remote import local
from labelquorum.storage.runs import Runs
from labelquorum.uncertainty.conformal import Calibration
from labelquorum.uncertainty.drift import Reference
from labelquorum.verdict.format_2 import join_votes
from labelquorum.verdict.label_model import LabelModel
from labelquorum.verdict.views import Views

FORMAT_VERSION = 4


@dataclass(frozen=True)
class Model:
    """The names of these fields, and of theirs, are the stored format: changing one needs a new
    version and a migration in `load`. Earlier formats lack fields that have defaults."""

    classes: list[str]
    featurizer: Featurizer
    classifier: Classifier
    rules: list[Rule]
    witnesses: dict[str, float] = field(default_factory=dict)  # format 2: each source's log-odds
    calibration: Calibration | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)  # that the items were read from
    reference: Reference | None = None
    graph: FittedGraph | None = None
    label_model: LabelModel | None = None  # none in formats 1 and 2, and for a baseline
    voters: Voters = field(default_factory=Voters)
    calibration_with_functions: Calibration | None = None  # for a batch on which those vote
    format_version: int = FORMAT_VERSION

    @property
    def sources(self) -> list[str]:
        """The sources whose votes on new items count."""
        return self.label_model.sources if self.label_model else list(self.witnesses)

    @property
    def named(self) -> bool:
        """Whether any class has a name, besides the one for the items that fit no other."""
        other = self.label_model.other if self.label_model else None
        return are_named([n for k, n in enumerate(self.classes) if not other or k != other.place])

    @classmethod
    def load(cls, location: str | Path) -> Model:
        """Load from a run's `out`, a version in it, or the model folder itself, as a path or a
        URL."""
        folder = local(Runs(str(location)).latest("model") or location)
        places = [folder / inside for inside in ("", "model", "artifacts/model")]
        place = next((place for place in places if (place / FIELDS).is_file()), None)
        if place is None:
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
        """Return a batch's features. The nodes of a graph join the fitted one by (E, 2) `links`
        between ids."""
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
        """Return (N, C) probabilities, in the order of `classes`."""
        features = self.featurizer(items, device)
        return self.from_features(features, items, self.source_votes(features, items, (), device))

    def source_votes(
        self, features: np.ndarray, items: Items, named: Collection[str], device: str
    ) -> Votes:
        """Return the votes of the fit's Hugging Face models, and of its functions if `named`."""
        return new_votes(self.voters, self.classes, items, features, named, device=device)

    def from_features(
        self, features: np.ndarray, items: Items, votes: Votes | None = None
    ) -> np.ndarray:
        """Return (N, C) probabilities, with the saved rules' and any known sources' votes."""
        fired = self.rule_votes(items)
        votes = fired.join(votes.without(fired.names)) if votes else fired
        if self.label_model is None or not len(features):
            return join_votes(self.classifier.probabilities(features), votes, self.witnesses)
        views = Views(self.featurizer, items, features)
        return self.label_model.probabilities(views, self.classifier.logits(features), votes)

    def rule_votes(self, items: Items) -> Votes:
        names, columns = [class_key(name) for name in self.classes], {}
        for rule in self.rules if len(items) else []:
            columns[rule.name] = np.zeros((len(items), len(names)), bool)
            columns[rule.name][rule.matches(items)] = np.equal(names, class_key(rule.label))
        return Votes.from_columns(columns, len(items), len(names))
