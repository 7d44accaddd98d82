"""Voices that carry the gold along the shape of the unlabelled items: neighbours and clusters."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from labelquorum.common import geometry
from labelquorum.verdict.ridge import Ridge
from labelquorum.verdict.voices import Scores

NEIGHBOURS, COMPONENTS, FOLDS = 10, 128, 5
MAX_EXAMPLES = 1000  # of the gold, beyond which neighbours have little to add
SELF_TRAINING_ROUNDS = 3
GOLD_SHARE = 0.1  # the least weight of all gold, against all the items that label themselves
SHRINKAGE = 0.2  # of the mean variance, added to the covariance


def neighbour_voices(points: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> Scores:
    """Learn the (n, C) `targets` of `rows` on points that are averaged over their neighbours."""
    components = geometry.compress(points, COMPONENTS)
    nearest = geometry.neighbours(components, min(NEIGHBOURS, len(points) - 1))
    step = geometry.diffusion(geometry.as_graph(nearest))
    near = geometry.unit(geometry.smooth(components, step, hops=3, own=0.2))
    far = geometry.unit(geometry.smooth(components, step, hops=12))
    lightly_smoothed = geometry.smooth(components, step, hops=1, own=0.5)

    def self_trained(kept: np.ndarray) -> np.ndarray:
        start = ridge_scores(near, rows[kept], targets[kept])
        return _self_train(lightly_smoothed, start, rows[kept], targets[kept])

    return {
        "near neighbours": ridge_scores(near, rows, targets),
        "far neighbours": ridge_scores(far, rows, targets),
        "self-training": cross_fitted(self_trained, rows, targets),
    }


def ridge_scores(points: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    kept = geometry.sample_rows(len(rows), MAX_EXAMPLES)
    ridge, left_out = Ridge.fit("", points[rows[kept]], targets[kept], noise=0.1)
    scores = ridge.scores(points)
    scores[rows[kept]] = left_out
    return scores


def _self_train(
    points: np.ndarray, scores: np.ndarray, rows: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Refit linear discriminant analysis to its own labels, with those of `rows` held fixed."""
    members = geometry.one_hot(scores.argmax(1), targets.shape[1])
    for _ in range(SELF_TRAINING_ROUNDS):
        members[rows] = targets * max(1, GOLD_SHARE * len(points) / len(rows))
        sizes = members.sum(0) + 1e-6
        means = members.T @ points / sizes[:, None]
        scatter = (points.T * members.sum(1)) @ points - (means.T * sizes) @ means
        covariance = scatter / sizes.sum()
        ridge = SHRINKAGE * covariance.diagonal().mean() + 1e-6
        axes = np.linalg.solve(covariance + ridge * np.eye(len(covariance), dtype="f4"), means.T)
        scores = points @ axes - (means * axes.T).sum(1) / 2
        second, first = np.partition(scores, -2, axis=1)[:, -2:].T
        scores /= np.median(first - second) + 1e-9
        members = softmax(4 * scores, axis=1)
    return soft_logs(softmax(2 * scores, axis=1))


def soft_logs(probabilities: np.ndarray) -> np.ndarray:
    """Return logarithms with a floor, so that a confident error costs only so much."""
    return np.log(probabilities + 0.03 / probabilities.shape[1])


def renamed_by_gold(scores: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Match the columns of `scores` to the classes, with no gold item naming its own cluster."""
    memberships = softmax(scores[rows], axis=1)

    def renamed(kept: np.ndarray) -> np.ndarray:
        together = targets[kept].T @ memberships[kept] + 1e-3 * np.eye(scores.shape[1])
        return scores[:, linear_sum_assignment(together, maximize=True)[1]]

    return cross_fitted(renamed, rows, targets)


def cross_fitted(
    fit: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return the scores of `fit(mask)` on all gold, but for each gold row those of other folds."""
    folds = np.argsort(np.argsort(targets.argmax(1), kind="stable")) % FOLDS
    scores = fit(np.ones(len(rows), bool))
    for fold in np.unique(folds) if len(rows) > 1 else []:
        scores[rows[folds == fold]] = fit(folds != fold)[rows[folds == fold]]
    return scores
