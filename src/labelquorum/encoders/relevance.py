"""Measures how closely groups of features go together, by their canonical correlations."""

import numpy as np
from scipy.stats import chi2

from labelquorum.common.geometry import compress

FALSE_ALARMS = 0.002  # the chance that any of the groups that are only noise shows a link


def basis(features: np.ndarray, max_width: int | None = None) -> np.ndarray:
    """Return orthonormal columns that span the centred (N, D) features, or their main axes."""
    if max_width and features.shape[1] > max_width:
        features = compress(features, max_width)
    axes, sizes, _ = np.linalg.svd(features - features.mean(0, np.float64), full_matrices=False)
    return axes[:, sizes > max(1e-4 * sizes.max(), 1e-5)].astype(np.float32)


def strongest_links(
    groups: list[np.ndarray], others: list[np.ndarray], allowed: np.ndarray | bool = True
) -> np.ndarray:
    """Return each group's mean squared canonical correlation with the nearest of the `others`.

    Both are lists of bases. It is 0 where chance explains it, by Pillai's test. `allowed` is a
    (groups, others) matrix of the pairs to compare.
    """
    n_rows = len(groups[0])
    widths, other_widths = ([part.shape[1] for part in parts] for parts in (groups, others))
    squares = np.square(np.hstack(groups).T @ np.hstack(others))
    traces = _members(widths) @ squares @ _members(other_widths).T
    freedom = np.outer(widths, other_widths).clip(1)
    is_real = allowed & (chi2.sf(n_rows * traces, freedom) < FALSE_ALARMS / traces.size)
    strengths = (traces - freedom / n_rows) / np.minimum.outer(widths, other_widths).clip(1)
    return np.where(is_real, strengths, 0).max(1)


def _members(widths: list[int]) -> np.ndarray:
    """Return the (groups, columns) matrix that sums the columns of each group."""
    return np.repeat(np.eye(len(widths), dtype=np.float32), widths, axis=1)
