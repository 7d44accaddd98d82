"""The final probabilities of a run's items, and what they show of each source."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from labelquorum.common.geometry import one_hot, shares
from labelquorum.data.candidates import Candidates
from labelquorum.data.votes import Votes

PRIOR_GOLD = 2  # labels that are taken to agree with the model, beside the real ones


@dataclass(frozen=True)
class Quality:
    """Each source's accuracy, estimated without the truth. NaN stands for unknown."""

    accuracy: np.ndarray  # (M,)
    margin: np.ndarray  # (M,) half of a 95% interval, where the source voted on gold
    by_class: np.ndarray  # (M, C) on the items of that class


@dataclass(frozen=True)
class Verdict:
    probabilities: np.ndarray  # (N, C)
    quality: Quality
    weights: dict[str, float]  # of each voice
    as_new: np.ndarray  # (n, C) of the fitted items that calibrate, had they been new
    in_batches: list[np.ndarray] = field(default_factory=list)  # see `Rehearsal.in_batches`


def with_certainties(
    probabilities: np.ndarray, gold: np.ndarray, candidates: Sequence[Candidates]
) -> np.ndarray:
    """Return the (N, C) probabilities, held to the candidates and to the (N,) gold."""
    probabilities = probabilities.copy()
    for part in candidates:
        probabilities = part.restrict(probabilities)
    probabilities[gold >= 0] = one_hot(gold[gold >= 0], probabilities.shape[1])
    return probabilities


def majority_shares(votes: Votes, otherwise: np.ndarray) -> np.ndarray:
    """Return each item's shares of the hard votes, or its row of `otherwise` if it has none."""
    counts = replace(votes, probabilities=one_hot(votes.labels, votes.n_classes)).tally()
    counts += 0.01 * one_hot(votes.majority(), votes.n_classes)  # which settles ties
    return np.where(counts.any(1, keepdims=True), shares(counts), otherwise)


def judge_sources(votes: Votes, probabilities: np.ndarray, gold: np.ndarray) -> Quality:
    """Estimate from the out-of-sample (N, C) probabilities, and correct by their errors on gold.

    This is prediction-powered inference (Angelopoulos et al., 2023), for each source by itself.
    """
    checked = votes.where(gold[votes.item] >= 0)
    errors = one_hot(gold, votes.n_classes) - probabilities
    stretch = votes.counts / (checked.counts + PRIOR_GOLD)

    def totals(some: Votes, values: np.ndarray) -> np.ndarray:
        """Sum the (N, C) `values` by source and class: over the votes for it, and over all."""
        shape, cast = (some.n_sources, some.n_classes), np.ones(len(some.item), np.float32)
        for_it = sp.coo_array((some.chance_right(values), (some.source, some.labels)), shape)
        by_item = sp.csr_array((cast, some.source, some.starts), (some.n_items, some.n_sources))
        return np.stack([for_it.toarray(), by_item.T @ values])

    right, seen = totals(votes, probabilities) + stretch[:, None] * totals(checked, errors)
    squares = np.bincount(checked.source, checked.chance_right(errors) ** 2, votes.n_sources)
    margin = 1.96 * np.sqrt(squares + 1) / (checked.counts + PRIOR_GOLD)
    return Quality(
        (right.sum(1) / np.where(votes.counts > 0, votes.counts, np.nan)).clip(0, 1),
        np.where(checked.counts > 0, margin, np.nan),
        (right / np.where(seen >= 1, seen, np.nan)).clip(0, 1),
    )
