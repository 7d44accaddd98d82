"""Allows for gold that is no random sample. People label the doubtful items, or only the errors."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binom, chisquare

from labelquorum.common.geometry import kappa, one_hot, sample_rows, shares
from labelquorum.data.votes import Votes

BALANCE = 0.5  # a gold label counts as its class's size to minus this power
STRATA = 5  # of equal size, by how sure the votes leave an item
STAND_INS = 500  # items that speak for the votes
MAX_SHORTFALL = 12  # the most gold labels that stand-ins make up for in one stratum
VOTES_WORTH, FADING = 300, 8  # in gold labels: what useful votes count as, and what halves that
CLEAR_KAPPA = 0.4
EXPECTED_GOLD = 4  # labels of a class that a random sample would hardly miss
UNLIKELY = 0.01


@dataclass(frozen=True)
class Examples:
    """What the weights are fitted to."""

    rows: np.ndarray  # (n,)
    targets: np.ndarray  # (n, C) probabilities
    importance: np.ndarray  # (n,)
    possible: np.ndarray  # (n, C) the classes that could have been picked in that row's place
    is_gold: np.ndarray  # (n,)

    @classmethod
    def of_gold(cls, rows: np.ndarray, targets: np.ndarray, possible: np.ndarray) -> Examples:
        """Leave out a class's only label, which no voice can know once it is left out."""
        sizes = targets @ targets.sum(0)
        importance = sizes**-BALANCE / np.mean(sizes**-BALANCE)
        everywhere = np.tile(possible, (len(rows), 1))
        return cls(rows, targets, importance, everywhere, sizes > 0).where(sizes > 1)

    def where(self, kept: np.ndarray) -> Examples:
        return Examples(*(part[kept] for part in vars(self).values()))

    def join(self, other: Examples) -> Examples:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Examples(*(np.concatenate(pair) for pair in pairs))


def only_corrects(gold: np.ndarray, votes: Votes, belief: np.ndarray) -> bool:
    """Tell whether the gold agrees less than guesses would, where votes and `belief` agree.

    Such gold was picked for being wrong there, so it says nothing of the other items.
    """
    said = votes.majority()
    rows = (gold >= 0) & (said == belief.argmax(1))
    if not rows.any():
        return False
    voted, given = (one_hot(labels[rows], votes.n_classes).mean(0) for labels in (said, gold))
    chance = min(max(voted @ given, 1 / votes.n_classes), 0.5)
    return bool(binom.cdf((said == gold)[rows].sum(), rows.sum(), chance) < UNLIKELY)


def sought_classes(gold: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """Return a (C,) mask without the common classes that have no gold, as nobody labelled those."""
    sizes = np.bincount(gold[gold >= 0], minlength=belief.shape[1])
    return (sizes > 0) | (sizes.sum() * belief.mean(0) < EXPECTED_GOLD)


def corroboration(gold: np.ndarray, votes: Votes, prior: np.ndarray) -> float:
    """Return how clearly the gold or the (N, C) `prior` shows the votes useful, from 0 to 1."""
    majority, shown = votes.majority(), 0.0
    for labels in (gold, prior.argmax(1)):
        both = (labels >= 0) & (majority >= 0)
        if both.any():
            shown = max(shown, kappa(majority[both], labels[both]) - both.sum() ** -0.5)
    return min(1, shown / CLEAR_KAPPA)


def stand_ins(gold: np.ndarray, votes: Votes, belief: np.ndarray, borne_out: float) -> Examples:
    """Return voted items with the (N, C) `belief` of the votes as their labels.

    They make up for gold that is missing among the items which the votes leave sure. Without them,
    gold on the doubtful items would pass for all. They also keep a few gold labels from outweighing
    votes that are `borne_out`, on a scale from 0 to 1.
    """
    rows, majority = votes.voted, votes.majority()
    sureness = belief[rows, majority[rows]]
    strata = np.argsort(np.argsort(sureness, kind="stable")) * STRATA // len(rows)
    counts = np.bincount(strata[gold[rows] >= 0], minlength=STRATA)
    is_skewed = counts.any() and chisquare(counts).pvalue < UNLIKELY
    shortfall = (counts.max() - counts).clip(max=MAX_SHORTFALL if is_skewed else 0)

    worth = shortfall + borne_out * VOTES_WORTH / STRATA * FADING / (FADING + counts.sum())

    chosen = np.flatnonzero(gold[rows] < 0)
    chosen = chosen[sample_rows(len(chosen), STAND_INS)]
    importance = shares(one_hot(strata[chosen], STRATA).T).T @ worth
    targets = belief[rows[chosen]]
    anything, not_gold = np.ones(targets.shape, bool), np.zeros(len(chosen), bool)
    return Examples(rows[chosen], targets, importance, anything, not_gold)
