"""Weighs the voices by their likelihood on the gold.

The prior is centred on what the votes alone suggest. So a few gold labels move the weights a
little, and many decide them.
"""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from labelquorum.data.votes import Votes
from labelquorum.verdict.selection import Examples
from labelquorum.verdict.voices import Scores, centred, spread

# Standard deviations of the prior, in log-odds.
VOICE_SPREAD = 0.3  # of one voice's weight, with its scores scaled to unit spread
FEW_GOLD, GROWTH = 50, 0.5  # past that many labels, it grows as their number to this power
COMMON_SPREAD = 0.5  # of a factor on all the weights that the votes suggest
OFFSET_SPREAD = 0.4  # of a class's offset
SOURCE_SPREAD = 0.3  # of what a source's votes add, with heavy tails, as one may be far the best
TAIL_FREEDOM = 3  # the degrees of freedom of that Student's t
VOTE_SPREAD = 0.5  # of what one particular vote says of one class, for a source that is alone
MAX_CORRECTIONS = 200_000  # kinds of vote x classes
NEGLIGIBLE = 0.02  # of all the weight: a voice with less is left out, and costs no time
NO_EVIDENCE = np.zeros((0, 0, 0), np.float32)


@dataclass(frozen=True)
class Weights:
    """The log-odds of a class: its offset, the weighted voices, and each vote's evidence."""

    voices: dict[str, float]
    offsets: np.ndarray  # (C,)
    evidence: np.ndarray = field(default_factory=NO_EVIDENCE.copy)  # (M, C, C)

    def logits(self, scores: Scores, votes: Votes) -> np.ndarray:
        total = np.tile(self.offsets, (votes.n_items, 1))
        for name, weight in self.voices.items():
            total += weight * scores[name]
        return total + votes.evidence(self.evidence) if len(self.evidence) else total


def fit_weights(
    scores: Scores,
    start: Weights,
    votes: Votes,
    examples: Examples,
    adjustable: np.ndarray,
    votes_score: np.ndarray | None = None,
) -> Weights:
    """Refit `start` to the `examples`. Voices that it lacks start at 0.

    Of the (M,) `adjustable` sources, each gets a weight of its own and a correction for each kind
    of vote. `votes_score` replaces the evidence of the votes, where that has seen the gold.
    """
    rows, targets, importance = examples.rows, examples.targets, examples.importance
    if not len(rows):
        return start
    n_classes, impossible = len(start.offsets), np.where(examples.possible, 0, -1e4)
    columns, suggested = [*scores.values()], [start.voices.get(name, 0.0) for name in scores]
    if len(start.evidence):
        columns.append(votes.evidence(start.evidence) if votes_score is None else votes_score)
        suggested.append(1.0)
    spreads = np.array([spread(column) for column in columns])
    voices = np.stack([centred(column[rows]) for column in columns], -1) / spreads
    mean = suggested * spreads
    voice_spread = VOICE_SPREAD * np.clip(examples.is_gold.sum() / FEW_GOLD, 1, 8) ** GROWTH
    precision = np.linalg.inv(
        voice_spread**2 * np.eye(len(mean)) + COMMON_SPREAD**2 * np.outer(mean, mean)
    )
    adjustments = _Adjustments(votes.of_items(rows), adjustable & bool(len(start.evidence)))

    ends = [len(mean), len(mean) + n_classes]

    def logits_at(point: np.ndarray) -> np.ndarray:
        weights, offsets, changes = np.split(point, ends)
        return voices @ weights + OFFSET_SPREAD * offsets + adjustments.logits(changes)

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets, changes = np.split(point, ends)
        log_p = log_softmax(logits_at(point) + impossible, axis=1)
        from_prior = precision @ (weights - mean)
        errors = importance[:, None] * (np.exp(log_p) - targets)
        penalty, on_changes = adjustments.penalty(changes)
        value = ((weights - mean) @ from_prior + offsets @ offsets) / 2 + penalty
        gradient = np.r_[
            np.tensordot(errors, voices, 2) + from_prior,
            OFFSET_SPREAD * errors.sum(0) + offsets,
            adjustments.gradient(errors) + on_changes,
        ]
        return value - importance @ (targets * log_p).sum(1), gradient

    point = np.r_[mean, np.zeros(n_classes + adjustments.size)]
    lowest = np.where(np.arange(len(point)) < len(mean), 0, -np.inf)
    bounds = np.c_[lowest, np.full(len(point), np.inf)]
    point = minimize(cost, point, jac=True, bounds=bounds, options={"maxiter": 200}).x
    real = examples.is_gold
    point *= _caution(logits_at(point)[real] + impossible[real], targets[real])
    scaled, offsets, changes = np.split(point, ends)
    weights = np.where(scaled > NEGLIGIBLE * scaled.sum(), scaled / spreads, 0)
    evidence = start.evidence
    if len(evidence):
        evidence = adjustments.applied(weights[-1] * evidence, changes).astype(np.float32)
    kept = {name: float(weight) for name, weight in zip(scores, weights, strict=False) if weight}
    return Weights(kept, (OFFSET_SPREAD * offsets).astype(np.float32), evidence)


def _caution(logits: np.ndarray, targets: np.ndarray) -> float:
    """Return the factor, at most 1, that makes the logits no surer than the gold alone shows."""

    def cost(factor: float) -> float:
        likelihood = (targets * log_softmax(factor * logits, axis=1)).sum()
        return (np.log(factor) / COMMON_SPREAD) ** 2 / 2 - likelihood

    return minimize_scalar(cost, bounds=(0.05, 1)).x


class _Adjustments:
    """Changes to the sources' evidence, as one vector in units of their prior's spread.

    It holds a weight for each source, and then C corrections for each kind of vote on the gold.
    """

    def __init__(self, votes: Votes, adjustable: np.ndarray) -> None:
        n_classes = votes.n_classes
        marks = votes.where(adjustable[votes.source]).marks
        cells, counts = np.unique(marks.indices, return_counts=True)  # a source and its vote
        commonest = np.argsort(-counts, kind="stable")[: MAX_CORRECTIONS // n_classes]
        self.cells = cells[np.sort(commonest)]
        self.marks: sp.csr_array = marks[:, self.cells]
        self.sources, self.place = np.unique(self.cells // n_classes, return_inverse=True)
        self.size = len(self.sources) + len(self.cells) * n_classes
        self.for_the_vote = SOURCE_SPREAD * np.eye(n_classes, dtype=np.float32)
        self.cell_directions = self.for_the_vote[self.cells % n_classes]
        self.vote_spread = VOTE_SPREAD / max(1, marks.sum() / votes.n_items) ** 0.5

    def _split(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights, corrections = np.split(changes, [len(self.sources)])
        return weights, self.vote_spread * corrections.reshape(self.cell_directions.shape)

    def penalty(self, changes: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the negative log of the prior, and its gradient."""
        weights, corrections = np.split(changes, [len(self.sources)])
        value = (TAIL_FREEDOM + 1) * np.log1p(weights**2 / TAIL_FREEDOM).sum()
        on_weights = (TAIL_FREEDOM + 1) * weights / (TAIL_FREEDOM + weights**2)
        return (value + corrections @ corrections) / 2, np.r_[on_weights, corrections]

    def logits(self, changes: np.ndarray) -> np.ndarray:
        weights, corrections = self._split(changes)
        return self.marks @ (weights[self.place, None] * self.cell_directions + corrections)

    def gradient(self, errors: np.ndarray) -> np.ndarray:
        on_cells = self.marks.T @ errors
        on_weights = np.bincount(self.place, (on_cells * self.cell_directions).sum(1))
        return np.r_[on_weights, self.vote_spread * on_cells.ravel()]

    def applied(self, evidence: np.ndarray, changes: np.ndarray) -> np.ndarray:
        weights, corrections = self._split(changes)
        evidence[self.sources] += weights[:, None, None] * self.for_the_vote
        evidence.reshape(-1, evidence.shape[2])[self.cells] += corrections
        return evidence
