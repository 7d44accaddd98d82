"""Chooses the items that a budget is spent on, in rounds that learn from the answers so far.

No choice depends on the budget, which only ends the last round. So a rerun retraces the same
items, and a larger budget goes on where a smaller one stopped.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from labelquorum.common.geometry import compress, one_hot, unit
from labelquorum.common.picking import pick_rows

FIRST_ROUND, GROWTH = 32, 0.5  # items; and a later round, against all before it
GOLD_SHARE, MAX_GOLD = 0.2, 100  # of the items asked: those whose gold shows how good a source is
COMPONENTS = 64


def spend(
    ask: Callable[[np.ndarray], np.ndarray],
    features: np.ndarray,
    gold: np.ndarray,
    is_paid: np.ndarray,
    budget: int,
    n_classes: int,
    seed: int,
) -> np.ndarray:
    """Call `ask(rows)`, which returns their (n, C) votes, on `budget` rows in all. Return those.

    The (N,) `gold` has -1 for none. Rows that `is_paid` marks were bought by earlier runs, and
    count against the budget even if this run would have chosen others.
    """
    if budget >= len(features):
        ask(np.arange(len(features)))
        return np.arange(len(features))
    points = unit(compress(features, COMPONENTS))
    tally, is_asked = np.zeros((len(points), n_classes)), np.zeros(len(points), bool)
    golden = np.random.default_rng(seed).permutation(np.flatnonzero(gold >= 0))
    while is_asked.sum() < budget:
        n_asked = int(is_asked.sum())
        size = max(FIRST_ROUND, 2 * n_classes, round(GROWTH * n_asked))
        labels = np.where(gold >= 0, gold, np.where(tally.any(1), tally.argmax(1), -1))
        beliefs = predict(points, labels, points, n_classes)
        choose = partial(_next_rows, points, beliefs, labels, golden, size, seed)
        rows = choose(~is_asked)[: budget - n_asked]
        spare = max(0, budget - (is_asked | is_paid).sum())
        if not spare and not is_paid[rows].all():
            rows = choose(~is_asked & is_paid)[: budget - n_asked]
        rows = rows[is_paid[rows] | (np.cumsum(~is_paid[rows]) <= spare)]
        tally[rows], is_asked[rows] = ask(rows), True
    return np.flatnonzero(is_asked)


def _next_rows(
    points: np.ndarray,
    beliefs: np.ndarray | None,
    labels: np.ndarray,
    golden: np.ndarray,
    count: int,
    seed: int,
    eligible: np.ndarray,
) -> np.ndarray:
    """Return the rows without gold that would teach most, and some of `golden` among them."""
    unknown = eligible.copy()
    unknown[golden] = False
    if not unknown.any():
        return golden[eligible[golden]]
    rows = pick_rows(points, beliefs, labels, count, eligible=unknown, seed=seed)
    checks = golden[:MAX_GOLD][eligible[golden[:MAX_GOLD]]][: round(GOLD_SHARE * count)]
    return np.insert(rows, np.linspace(0, len(rows), len(checks), dtype=int), checks)


def predict(
    points: np.ndarray, labels: np.ndarray, others: np.ndarray, n_classes: int
) -> np.ndarray | None:
    """Return a quick classifier's (n, C) probabilities, or None until two classes have labels."""
    known = labels >= 0
    if len(np.unique(labels[known])) < 2:
        return None
    classifier = LogisticRegression(alpha=1 / 3).fit(points[known], labels[known])
    return classifier.predict_proba(others) @ one_hot(classifier.classes_, n_classes)
