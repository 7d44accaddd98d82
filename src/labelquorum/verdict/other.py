"""Gives each item its probability of fitting no class.

The label model learns the class `other` like any class, from the votes and the gold that name it.
But few do, and its items need not be like each other. So an item also goes there by passing a limit
of novelty, and gold that has examples of it corrects how the two are joined.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from labelquorum.common.geometry import sample_rows, shares
from labelquorum.data.other import OTHERWISE, completed_votes
from labelquorum.data.votes import Votes
from labelquorum.verdict.limits import SLOPE, Limit, find_limits
from labelquorum.verdict.novelty import Novelty, Signs
from labelquorum.verdict.sample import Sample
from labelquorum.verdict.views import Views

WORK, POINTS = 200_000_000, (2000, 8000)  # items x stored points; the least and the most of those
LEAST_POINTS = 20  # to measure against
PER_VOTE = 1.5 * SLOPE  # the log-odds that each vote of a clear majority takes from novelty
TINY = 1e-4  # the least probability, of `other` and of all the rest
LEAST_GOLD = 10  # in the classes, beside gold for `other`, to correct anything
CORRECTION_SPREAD = 1.0  # of the prior, in log-odds per standard deviation of a measure


@dataclass(frozen=True)
class Correction:
    """What a logistic regression on the gold adds to the log-odds of `other`."""

    weights: np.ndarray  # (K,) of the measures
    offset: float

    @classmethod
    def fit(cls, measures: np.ndarray, rows: np.ndarray, is_other: np.ndarray) -> Correction:
        """Fit to the gold `rows` of the (n, K) `measures`, of which the first is the log-odds."""
        centre, spread = measures[rows].mean(0), measures[rows].std(0) + 0.01
        inputs = np.c_[(measures[rows] - centre) / spread, np.ones(len(rows))]
        sign = np.where(is_other, 1, -1)

        def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
            margins = sign * (measures[rows, 0] + inputs @ point)
            from_prior = point / CORRECTION_SPREAD**2
            gradient = from_prior - (sign * expit(-margins)) @ inputs
            return point @ from_prior / 2 - log_expit(margins).sum(), gradient

        point = minimize(cost, np.zeros(inputs.shape[1]), jac=True).x
        weights = point[:-1] / spread
        return cls(weights, float(point[-1] - centre @ weights))


@dataclass(frozen=True)
class OtherClass:
    """The stored part of the label model that deals with the class `other`."""

    place: int  # among the classes
    sources: list[str]  # the user's own
    has_votes: bool  # whether those ever vote for it, so that novelty does not overrule them
    has_gold: bool
    novelty: Novelty | None  # none where the items were too few
    limits: list[Limit]
    correction: Correction | None = None

    @classmethod
    def fit(cls, place: int, sample: Sample, probabilities: np.ndarray) -> OtherClass:
        """Fit on the sample, given the label model's out-of-sample (n, C) `probabilities`."""
        own, gold = sample.votes.without(sample.quorum.inferred), sample.gold
        in_class, is_other = (gold >= 0) & (gold != place), gold == place
        found = cls(place, own.names, place in own.labels, bool(is_other.any()), None, [])
        if OTHERWISE in own.names or len(gold) - is_other.sum() < LEAST_POINTS:
            return found
        novelty = _novelty(sample, found.labels(probabilities), in_class, is_other, own)
        found = replace(found, novelty=novelty)
        signs = found.signs(sample.views, probabilities)
        found = replace(found, limits=find_limits(signs, novelty.on_sphere, in_class))
        if not is_other.any() or in_class.sum() < LEAST_GOLD:
            return found
        rows, measures = np.flatnonzero(gold >= 0), found.measures(signs, probabilities, own)
        return replace(found, correction=Correction.fit(measures, rows, is_other[rows]))

    def completed(self, votes: Votes) -> Votes:
        """Add the vote for items on which no rule fires, if the fit had it and rules were asked."""
        were_asked = not set(votes.names).isdisjoint(self.sources)
        if OTHERWISE not in self.sources or OTHERWISE in votes.names or not were_asked:
            return votes
        return completed_votes(
            votes.from_sources(sorted({*self.sources} - {OTHERWISE})), self.place
        )

    def probabilities(self, views: Views, probabilities: np.ndarray, votes: Votes) -> np.ndarray:
        """Return the label model's (N, C) `probabilities`, with those of `other` settled."""
        if self.novelty is None:
            return probabilities
        measures = self.measures(self.signs(views, probabilities), probabilities, votes)
        log_odds = measures[:, 0]
        if self.correction:
            log_odds = log_odds + measures @ self.correction.weights + self.correction.offset
        settled = self._in_classes(probabilities) * expit(-log_odds)[:, None]
        settled[:, self.place] = expit(log_odds)
        return settled.astype(np.float32)

    def labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each item's likeliest class but `other`."""
        return self._in_classes(probabilities).argmax(1)

    def signs(self, views: Views, probabilities: np.ndarray) -> Signs:
        assert self.novelty is not None
        points = views.featurizer.points(views.features)
        return self.novelty.signs(points, self.labels(probabilities))

    def measures(self, signs: Signs, probabilities: np.ndarray, votes: Votes) -> np.ndarray:
        """Return (N, K): the log-odds of `other` before gold corrects them, and their parts."""
        tally = votes.from_sources(self.sources).tally()
        novel = np.max([limit.log_odds(signs) for limit in self.limits], axis=0)
        if self.has_votes:
            novel[tally.any(1)] = -np.inf
        else:
            novel -= PER_VOTE * (2 * tally.max(1) - tally.sum(1)).clip(0)
        learnt = probabilities[:, self.place].astype(np.float64) * (self.has_votes or self.has_gold)
        either = 1 - (1 - learnt) * expit(-novel)
        sureness = self._in_classes(probabilities).max(1)
        odds = [logit(one.clip(TINY, 1 - TINY)) for one in (either, learnt, sureness)]
        return np.column_stack([*odds, *signs.values()])

    def _in_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the probabilities, given that an item is not `other`."""
        is_class = np.arange(probabilities.shape[1]) != self.place
        return shares((probabilities.astype(np.float64) + 1e-20) * is_class)


def _novelty(
    sample: Sample, labels: np.ndarray, in_class: np.ndarray, is_other: np.ndarray, own: Votes
) -> Novelty:
    """Keep a sample of the points that holds the gold in the classes, and none for `other`."""
    featurizer, n_classes = sample.views.featurizer, own.n_classes - 1
    size = int(np.clip(WORK // sample.quorum.votes.n_items, *POINTS))
    golden, rest = np.flatnonzero(in_class), np.flatnonzero(~in_class & ~is_other)
    golden = golden[sample_rows(len(golden), size // 2, sample.seed)]
    rows = np.r_[golden, rest[sample_rows(len(rest), size - len(golden), sample.seed)]]
    # Only gold for every class, with no votes beside it, marks out where the classes lie.
    marks_classes = len(np.unique(sample.gold[golden])) == n_classes and not len(own.item)
    names = featurizer.names if featurizer.has_embeddings else None
    return Novelty(
        featurizer.points(sample.views.features[rows]),
        labels[rows],
        featurizer.has_embeddings,
        None if names is None else featurizer.points(names),
        np.arange(len(golden)) if marks_classes and len(golden) > 2 else None,
    )
