"""Calibrates the confidence of a label, and bounds it by a Venn-Abers predictor."""

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, log_expit, logit

from labelquorum.common.geometry import unit

LIMIT = 14.0  # log-odds that float32 can still tell from certainty
CELLS = np.linspace(-LIMIT, LIMIT, 225)  # fixed beforehand, as a Venn taxonomy must be
BUMPS, BUMP_WIDTH = np.linspace(0, 1, 15), 0.08  # in ranks
# The prior of the curve's weights: on the log-odds, the squared rank, a constant, and each bump.
PRIOR_MEAN = np.r_[0.15, 2.0, 0.0, 0 * BUMPS]
PRIOR_SPREAD = np.r_[0.15, 1.5, 1.5, 0.4 + 0 * BUMPS]


def calibrated_confidence(seen: np.ndarray, right: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return the (N, 3) estimate, lower and upper, from (n,) confidences `seen` and whether each
    was right.

    The bounds are widened to hold the estimate.
    """
    seen, new = (logit(x.astype(np.float64).clip(0, 1)).clip(-LIMIT, LIMIT) for x in (seen, new))
    estimate = np.interp(new, CELLS, accuracy_curve(seen, right))
    lower, upper = venn_abers(CELLS.searchsorted(seen), right, len(CELLS))[
        CELLS.searchsorted(new)
    ].T
    return np.stack([estimate, lower.clip(max=estimate), upper.clip(min=estimate)], 1, dtype="f4")


def accuracy_curve(scores: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the chance of being right at each of the `CELLS`, by a logistic fit.

    Platt's straight line errs: accuracy stays flat among the doubtful items and then climbs, and it
    dips where one cluster is wrong. Isotonic regression wants more than a few hundred labels.
    """
    ordered = np.sort(scores)
    ranks = (ordered.searchsorted(CELLS) + ordered.searchsorted(CELLS, "right")) / 2 / len(scores)
    bumps = unit(np.exp(-np.square((ranks[:, None] - BUMPS) / BUMP_WIDTH)))
    terms = np.c_[CELLS, ranks**2, np.ones_like(CELLS), bumps]
    signed = np.stack([np.where(right, 1, -1) * np.interp(scores, CELLS, t) for t in terms.T], 1)

    def cost(z: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signed @ (PRIOR_MEAN + PRIOR_SPREAD * z)
        return z @ z / 2 - log_expit(margins).sum(), z - PRIOR_SPREAD * (expit(-margins) @ signed)

    return expit(terms @ (PRIOR_MEAN + PRIOR_SPREAD * minimize(cost, 0 * PRIOR_MEAN, jac=True).x))


def venn_abers(cells: np.ndarray, right: np.ndarray, n_cells: int) -> np.ndarray:
    """Return the (n_cells, 2) isotonic fit at each cell, with one more item there that is wrong or
    right. The one that matches the item's real outcome is calibrated."""
    counts, hits = np.bincount(cells, minlength=n_cells), np.bincount(cells, right, n_cells)

    def fit(cell: int, outcome: int) -> float:
        added = np.arange(n_cells) == cell
        weights = counts + added
        used = weights > 0
        means = (hits + outcome * added)[used] / weights[used]
        return isotonic_regression(means, weights=weights[used]).x[added[used]][0]

    return np.array([[fit(cell, 0), fit(cell, 1)] for cell in range(n_cells)])
