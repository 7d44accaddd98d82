"""What the user knows already: the classes, votes, gold and candidates."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from labelquorum.data.candidates import Candidates
from labelquorum.data.evidence import Evidence
from labelquorum.data.names import class_key
from labelquorum.data.rules import Rule
from labelquorum.data.votes import Votes
from labelquorum.errors import examples, refuse

NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Opinions:
    classes: list[str]  # (C,)
    named: bool  # False for cluster_0, cluster_1, ...
    descriptions: list[str] | None  # (C,) where the classes were declared in words
    votes: Votes  # on fitted items only
    gold: np.ndarray  # (N,) the class to train on, or -1
    calibration: np.ndarray  # (N,) the class of gold that must not train, or -1
    rules: list[Rule]  # their votes are among `votes`
    candidates: Candidates | None = None  # those that train, on fitted items only
    calibration_candidates: Candidates | None = None
    other: str | None = None  # the class for the items that fit no other
    is_open: bool = False  # whether the number of classes is yet to be found, so that more may come
    stable_counts: dict[str, int] = field(default_factory=dict)  # "found", "coarser" and "finer"
    # What the reviews show besides their answers.
    round: int = 0  # the last that was answered
    passed_over: np.ndarray = field(default_factory=NO_ROWS.copy)  # rows seen, but not labelled
    skipped: np.ndarray = field(default_factory=NO_ROWS.copy)  # those that were to calibrate
    caveats: list[str] = field(default_factory=list)  # on the sample that calibrates, as sentences

    @property
    def answers(self) -> np.ndarray:
        """The (N,) gold of either use, or -1."""
        return np.maximum(self.gold, self.calibration)

    @property
    def is_asked_for(self) -> bool:
        """Whether reviews chose the gold, and their reviewer answered most of what they asked."""
        return self.round > 0 and 4 * len(self.passed_over) < int((self.answers >= 0).sum())

    def evidence(self, votes: Votes, held_out: np.ndarray) -> Evidence:
        """Return what trains, with `votes` in place of the user's own."""
        evidence = Evidence(votes, self.gold, ~held_out, self.candidates)
        aside = self.calibration_candidates
        return evidence.without(aside.item) if aside else evidence

    def renamed(self, classes: list[str]) -> "Opinions":
        """Return these opinions under the names that the clusters kept from an earlier run."""
        if classes == self.classes:
            return self
        labels = pd.Series(self.classes).reindex(self.calibration).to_numpy()
        rows = pd.DataFrame({"item": range(len(labels)), "label": labels}).dropna()
        return replace(
            self, classes=classes, calibration=encode_gold(rows, classes, len(labels), "gold")
        )

    def fitted_candidates(self, held_out: np.ndarray) -> list[Candidates]:
        parts = filter(None, (self.candidates, self.calibration_candidates))
        return list(filter(None, (part.where(~held_out[part.item]) for part in parts)))


def are_named(classes: list[str]) -> bool:
    return not all(map(is_unnamed, classes))


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"cluster_\d+", name))


def with_clusters(names: list[str], count: int) -> list[str]:
    """Return all the names, and then unnamed clusters up to `count`."""
    spare = [f"cluster_{number}" for number in range(count) if f"cluster_{number}" not in names]
    return names + spare[: max(0, count - len(names))]


def class_indices(labels: pd.Series, classes: list[str]) -> np.ndarray:
    """Return each label's place in `classes`, or -1."""
    places = {class_key(name): place for place, name in enumerate(classes)}
    codes, distinct = pd.factorize(labels)
    return np.array([places.get(class_key(label), -1) for label in distinct] + [-1])[codes]


def encode_gold(gold: pd.DataFrame, classes: list[str], n_items: int, where: str) -> np.ndarray:
    """Return rows of item and label as (N,) class indices, with -1 for the other items."""
    encoded = np.full(n_items, -1)
    encoded[gold.item.to_numpy(np.int64)] = known_classes(gold.label, classes, where)
    return encoded


def known_classes(labels: pd.Series, classes: list[str], where: str) -> np.ndarray:
    indices, remedy = class_indices(labels, classes), f"The classes are {examples(classes, 12)}."
    refuse(labels[indices < 0].unique(), where, "labels are not among the classes", remedy)
    return indices
