"""Votes, stored one row per vote: memory follows their number, not items x sources."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.common.geometry import shares
from labelquorum.data.voters import Voters

FAINT = 0.02  # of the highest probability in a soft vote
CLEAR = 0.8  # the least mean of a clustering's highest probabilities


@dataclass(frozen=True)
class Votes:
    """V votes, sorted by item and then by source. An abstention has no row."""

    names: list[str]  # (M,) in alphabetical order, so the order they came in cannot matter
    n_items: int
    item: np.ndarray  # (V,)
    source: np.ndarray  # (V,) indices into `names`
    probabilities: np.ndarray  # (V, C) float32; a hard vote is one-hot

    @classmethod
    def build(
        cls,
        names: list[str],
        n_items: int,
        item: np.ndarray,
        source: np.ndarray,
        probabilities: np.ndarray,
    ) -> "Votes":
        """Build from names and votes in any order."""
        place = {name: index for index, name in enumerate(sorted(names))}
        source = np.array([place[name] for name in names], dtype=np.int64)[source]
        order = np.lexsort((source, item))
        item, probabilities = np.asarray(item, np.int64), np.asarray(probabilities, np.float32)
        return cls(list(place), n_items, item[order], source[order], probabilities[order])

    @classmethod
    def from_columns(
        cls, columns: Mapping[str, np.ndarray], n_items: int, n_classes: int
    ) -> "Votes":
        """Build from (N, C) probabilities per source, where a row of zeros abstains."""
        none = np.zeros(0, np.int64)
        parts = [cls([], n_items, none, none, np.zeros((0, n_classes), np.float32))]
        for name, column in columns.items():
            item = np.flatnonzero(column.any(1))
            parts.append(cls([name], n_items, item, np.zeros_like(item), column[item]))
        return parts[0].join(*parts[1:])

    def join(self, *others: "Votes") -> "Votes":
        parts = [self, *(other for other in others if other.names)]
        if len(parts) == 1:
            return self
        firsts = np.cumsum([0] + [part.n_sources for part in parts[:-1]])
        return self.build(
            [name for part in parts for name in part.names],
            self.n_items,
            np.concatenate([part.item for part in parts]),
            np.concatenate(
                [part.source + first for part, first in zip(parts, firsts, strict=True)]
            ),
            np.concatenate([part.probabilities for part in parts]),
        )

    @property
    def n_sources(self) -> int:
        return len(self.names)

    @property
    def n_classes(self) -> int:
        return self.probabilities.shape[1]

    @cached_property
    def labels(self) -> np.ndarray:
        """The (V,) likeliest class of each vote."""
        return self.probabilities.argmax(1)

    @cached_property
    def counts(self) -> np.ndarray:
        """The (M,) votes per source."""
        return np.bincount(self.source, minlength=self.n_sources)

    @cached_property
    def starts(self) -> np.ndarray:
        """The (N + 1,) places where each item's votes start."""
        return np.searchsorted(self.item, np.arange(self.n_items + 1))

    @cached_property
    def voted(self) -> np.ndarray:
        """The items that have a vote."""
        return np.flatnonzero(np.diff(self.starts))

    @cached_property
    def one_sided(self) -> np.ndarray:
        """An (M,) mask that tells whether all of a source's votes are for one class, as a rule's
        are."""
        used = np.zeros((self.n_sources, self.n_classes), bool)
        used[self.source, self.labels] = True
        return used.sum(1) == 1

    @property
    def are_rules(self) -> bool:
        """Whether there are votes, and each source casts all of its own for one class."""
        return bool(len(self.item) and self.one_sided[self.counts > 0].all())

    def of_items(self, items: np.ndarray) -> "Votes":
        """Return the votes on `items`, which become items 0, 1, ..."""
        first, lengths = self.starts[items], self.starts[items + 1] - self.starts[items]
        item = np.repeat(np.arange(len(items)), lengths)
        kept = np.arange(len(item)) + (first + lengths - lengths.cumsum())[item]
        return Votes(self.names, len(items), item, self.source[kept], self.probabilities[kept])

    def where(self, kept: np.ndarray) -> "Votes":
        """Return the votes that a (V,) mask keeps."""
        if kept.all():
            return self
        item, source = self.item[kept], self.source[kept]
        return replace(self, item=item, source=source, probabilities=self.probabilities[kept])

    def without(self, names: Iterable[str]) -> "Votes":
        stays = ~np.isin(self.names, list(names))
        if stays.all():
            return self
        left = self.where(stays[self.source])
        kept = [name for name, stay in zip(self.names, stays, strict=True) if stay]
        return replace(left, names=kept, source=(stays.cumsum() - 1)[left.source])

    def from_sources(self, names: list[str]) -> "Votes":
        """Return the votes of those sources, which may be silent. `names` must be sorted."""
        if names == self.names:
            return self
        place = {name: index for index, name in enumerate(names)}
        source = np.array([place.get(name, -1) for name in self.names], np.int64)[self.source]
        return replace(self, names=names, source=source).where(source >= 0)

    def sample(self, n_items: int, per_class: int, seed: int) -> "Votes":
        """Return the votes on a random `n_items`, and on enough others that each class, by the
        majority, keeps `per_class` items."""
        if len(self.voted) <= n_items:
            return self
        shuffled = np.random.default_rng(seed).permutation(self.voted)
        classes = pd.Series(self.tally().argmax(1)[shuffled])
        chosen = np.zeros(self.n_items, bool)
        chosen[shuffled[:n_items]] = True
        chosen[shuffled[classes.groupby(classes).cumcount() < per_class]] = True
        return self.where(chosen[self.item])

    def voted_by(self, names: list[str]) -> np.ndarray:
        """Return the items on which any of those sources votes."""
        return np.unique(self.item[np.isin(self.names, names)[self.source]])

    @cached_property
    def marks(self) -> sp.csr_array:
        """An (N, M x C) matrix of what each source says of each class, without a soft vote's faint
        tail."""
        faint = self.probabilities < FAINT * self.probabilities.max(1, keepdims=True)
        vote, label = np.nonzero(~faint)
        cells = self.item[vote], self.source[vote] * self.n_classes + label
        shape = self.n_items, self.n_sources * self.n_classes
        return sp.csr_array((self.probabilities[vote, label], cells), shape)

    def evidence(self, tables: np.ndarray) -> np.ndarray:
        """Return (N, C) sums over each item's votes of (M, C, C) rows, by source and vote."""
        return self.marks @ tables.reshape(-1, self.n_classes)

    def joint_counts(self, belief: np.ndarray) -> np.ndarray:
        """Return (M, C, C) sums of the (N, C) `belief` over the votes, by source and vote."""
        return (self.marks.T @ belief.astype(np.float32)).reshape(-1, *2 * [self.n_classes])

    def chance_right(self, belief: np.ndarray) -> np.ndarray:
        """Return the (V,) probability that the (N, C) `belief` gives each vote's class."""
        return belief[self.item, self.labels]

    def tally(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the (N, C) sums of each item's votes, with a (V,) weight each."""
        n = len(self.item)
        weights = np.ones(n) if weights is None else weights
        by_item = sp.csr_array(
            (weights.astype(np.float32), np.arange(n), self.starts), (self.n_items, n)
        )
        return by_item @ self.probabilities

    def mean_by_source(self, values: np.ndarray) -> np.ndarray:
        """Return the (M,) mean of (V,) values, NaN for a source that never votes."""
        totals = np.bincount(self.source, values, self.n_sources)
        return totals / np.where(self.counts > 0, self.counts, np.nan)

    def majority(self) -> np.ndarray:
        """Return the (N,) class with most hard votes, a seeded draw among ties, and -1 with no
        vote."""
        tally = np.zeros((self.n_items, self.n_classes), np.float32)
        np.add.at(tally, (self.item, self.labels), 1)
        tie_break = np.random.default_rng(0).random(tally.shape, np.float32) / 2
        return np.where(tally.any(1), (tally + tie_break).argmax(1), -1)


@dataclass(frozen=True)
class Quorum:
    """Every source's votes on the fitted items, in the run's classes."""

    votes: Votes
    inferred: list[str]  # the sources that were computed from the features
    dropped: dict[str, str]  # why a source does not train
    named_by_gold: bool = False  # whether the gold told which cluster is which class
    other: int | None = None  # the class for the items that fit no other, which needs no votes
    voters: Voters = Voters()  # noqa: RUF009, it is frozen
    as_new: Votes | None = None  # the voters' votes on every item, held-out ones too

    @cached_property
    def trusted(self) -> Votes:
        """The votes to learn from: the user's own if they name every class, and else all.

        Inferred sources take no account of class sizes, so Bayes' rule weighs their votes by them.
        """
        votes = self.votes.without(self.dropped)
        own = votes.without(self.inferred)
        unnamed = set(range(votes.n_classes)) - {*np.unique(own.labels), self.other}
        if not unnamed or len(own.item) == len(votes.item):
            return own
        inferred = np.flatnonzero(np.isin(votes.names, self.inferred) & (votes.counts > 0))
        sizes = votes.probabilities[np.isin(votes.source, inferred)].mean(0)
        probabilities = votes.probabilities.copy()
        for source in inferred:
            cast = votes.source == source
            if votes.names[source] != "names":  # which is unsure only where the names fit badly
                probabilities[cast] = _sharpened(probabilities[cast])
            probabilities[cast] = shares(probabilities[cast] * sizes)
        return replace(votes, probabilities=probabilities)


def _sharpened(probabilities: np.ndarray) -> np.ndarray:
    """Square the votes until they are clear. A topic model spreads a text over all its topics."""
    for _ in range(4):
        if probabilities.max(1).mean() < CLEAR:
            probabilities = shares(np.square(probabilities))
    return probabilities
