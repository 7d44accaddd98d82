"""How many items of each class there are, from the model's probabilities and a little gold.

This is PPI++ (Angelopoulos, Duchi and Zrnic, 2023), with three changes. It counts the items at
hand, and not a population behind them. The variance leans on the model's own where the gold has
seen few errors. And there the interval is a score interval, as Wilson's is, so that a class which
the gold missed still gets one.
"""

import numpy as np

from labelquorum.common.geometry import one_hot

Z = 1.96
MAX_WEIGHT = 1.5  # of the probabilities; above 1, it sharpens timid ones
# In errors that the sample holds: at how many the model's variance, and the skew, count half.
FEW_FOR_VARIANCE, FEW_FOR_SKEW = 4.0, 1.5
# How the variance grows with a share that is lower or higher than the estimate, where errors are
# few. A missed item is a whole error, while a false one had only part of the probability.
GROWTH_BELOW, GROWTH_ABOVE = 0.25, 0.7


def class_totals(probabilities: np.ndarray, sampled: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Return the (3, C) estimate, lower and upper bound of each class's count among the items
    that have these (N, C) probabilities. The bounds are a 95% interval.

    `sampled` are the (n, C) probabilities of a random sample of other such items, and `gold` its
    (n,) classes. A row that was skipped is -1: the bounds allow for any class there.
    """
    n_items, n_classes = probabilities.shape
    if not n_items:
        return np.zeros((3, n_classes))
    is_skipped, mean = gold < 0, probabilities.mean(0, dtype=np.float64)
    guessed, seen = sampled[~is_skipped], one_hot(gold[~is_skipped], n_classes)

    centred = guessed - guessed.mean(0)
    weight = ((seen * centred).sum(0) + 1) / (np.square(centred).sum(0) + 1)  # 1 without evidence
    weight = weight.clip(0, MAX_WEIGHT)
    errors = seen - weight * guessed
    estimate = weight * mean + errors.mean(0)

    squares = np.einsum("ij,ij->j", probabilities, probabilities, dtype=np.float64)
    claimed, variance = (mean - squares / n_items).clip(0), errors.var(0)
    leaning = FEW_FOR_VARIANCE / (FEW_FOR_VARIANCE + len(seen) * claimed)
    variance = variance + leaning * (claimed - variance).clip(0)
    scale = Z**2 * (1 / len(seen) + 1 / n_items)
    fewness = FEW_FOR_SKEW / (FEW_FOR_SKEW + len(seen) * variance)
    skews = scale * fewness * np.array([[GROWTH_BELOW], [GROWTH_ABOVE]]) / 2
    below, above = skews + np.sqrt(scale * variance + skews**2)

    if_none = weight * mean + (errors.sum(0) - weight * sampled[is_skipped].sum(0)) / len(gold)
    if_all = if_none + is_skipped.mean()
    return n_items * np.stack([estimate, if_none - below, if_all + above]).clip(0, 1)
