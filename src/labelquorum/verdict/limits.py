"""Settles how far out an item must lie to fit no class.

Every data set has a tail of odd items that do belong to its classes, and without gold nothing marks
its end. So a limit needs an item to be unusual both among the others and by a fixed measure.
"""

from dataclasses import dataclass, replace

import numpy as np

from labelquorum.verdict.novelty import GOLD, NAMES, NEIGHBOURS, Signs

# In spreads above the median:
UNUSUAL, FAR_OUT = 1.7, 4.5  # on the sphere, the least that is needed and what always suffices
UNUSUAL_OFF_SPHERE = 3.0
FAINT = 0.66  # of the median item's similarity
UNNAMED = 0.45  # of the named items' similarity to the names, for a group that has no name
SLOPE = 4.0  # log-odds per spread
GOLD_TAIL = 0.99  # the share of the gold that a limit leaves in its classes
EXCESS = 2.0  # how many times the gold's share of items must lie past a limit that it suggests
VERY_MANY, APART = 0.15, 1.0  # of the items; in spreads
LEAST_SPREAD = 0.03


@dataclass(frozen=True)
class Limit:
    """An item fits no class if the mean of some of its signs passes the `level`."""

    signs: list[str]
    level: float
    spread: float

    def values(self, signs: Signs) -> np.ndarray:
        return np.mean([signs[name] for name in self.signs], axis=0)

    def log_odds(self, signs: Signs) -> np.ndarray:
        return SLOPE * (self.values(signs) - self.level) / self.spread


def find_limits(signs: Signs, on_sphere: bool, in_class: np.ndarray) -> list[Limit]:
    """Return the limits for the fitted items' signs. `in_class` marks gold that is not `other`."""
    limits = [_of_stragglers(signs, on_sphere), *_of_unnamed_group(signs)]
    if in_class.any():
        limits = [_beyond_gold(limit, signs, in_class) for limit in limits]
    if GOLD not in signs:
        return limits
    median, spread = median_and_spread(signs[GOLD])
    far_from_gold = _beyond_gold(Limit([GOLD], median + FAR_OUT * spread, spread), signs, in_class)
    return [*limits, far_from_gold, *_where_gold_is_missing(signs, in_class)]


def median_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Measure the spread below the median, where the items that fit no class do not reach."""
    lower, median = np.quantile(values, [0.16, 0.5]).tolist()
    return median, max(median - lower, LEAST_SPREAD)


def _of_stragglers(signs: Signs, on_sphere: bool) -> Limit:
    """Return the limit for items that are far from everything."""
    if not on_sphere:
        median, spread = median_and_spread(signs[NEIGHBOURS])
        # At 0, the neighbours are as far away as the centre of a class is from its members.
        return Limit([NEIGHBOURS], max(median + UNUSUAL_OFF_SPHERE * spread, 0.0), spread)
    names = [name for name in signs if name != GOLD]
    median, spread = median_and_spread(np.mean([signs[name] for name in names], axis=0))
    faint = 2 - FAINT * (2 - median)
    level = np.clip(faint, median + UNUSUAL * spread, median + FAR_OUT * spread)
    return Limit(names, float(level), spread)


def _of_unnamed_group(signs: Signs) -> list[Limit]:
    """Return a limit if the items fall into two groups, of which one is unlike all the names.

    Such a group may be large and dense. The cut is Otsu's, which leaves the least variance.
    """
    if NAMES not in signs:
        return []
    distances = np.sort(signs[NAMES].astype(np.float64))
    n_near = np.arange(1, len(distances))
    n_far, sums = len(distances) - n_near, distances.cumsum()
    near, far = sums[:-1] / n_near, (sums[-1] - sums[:-1]) / n_far
    cut = np.argmax(n_near * n_far * (far - near) ** 2)
    if 2 - far[cut] > UNNAMED * (2 - near[cut]):
        return []
    spread = max(float(distances[: cut + 1].std()), LEAST_SPREAD)
    return [Limit([NAMES], float(near[cut] + far[cut]) / 2, spread)]


def _beyond_gold(limit: Limit, signs: Signs, in_class: np.ndarray) -> Limit:
    """Raise a limit where gold shows that the classes reach further."""
    reach = float(np.quantile(limit.values(signs)[in_class], GOLD_TAIL))
    return replace(limit, level=max(limit.level, reach))


def _where_gold_is_missing(signs: Signs, in_class: np.ndarray) -> list[Limit]:
    """Return a limit past which there are clearly more items than the gold there accounts for.

    Gold that was picked for being typical leaves a tail of the classes without gold too. So the
    items past the limit must be very many, or stand apart from it.
    """
    values, n_gold = signs[GOLD], in_class.sum()
    levels = np.quantile(values, np.linspace(0.02, 1, 200))
    items_past = (values > levels[:, None]).mean(1)
    gold_past = (values[in_class] > levels[:, None]).sum(1) + 1
    gains = items_past - EXCESS * (gold_past + np.sqrt(gold_past)) / (n_gold + 1)
    if gains.max() <= 0:
        return []
    level, spread = float(levels[gains.argmax()]), median_and_spread(values)[1]
    depth = float(np.median(values[values > level])) - level
    if gains.max() < VERY_MANY and depth < APART * spread:
        return []
    if depth >= APART * spread:  # so there is a gap to move the limit into
        level += depth / 3
    return [Limit([GOLD], level, median_and_spread(values[in_class])[1])]
