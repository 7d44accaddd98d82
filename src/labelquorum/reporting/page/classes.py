"""Each class with its items, its accuracy and what it is confused with."""

from typing import Any

import numpy as np
import pandas as pd

from labelquorum.common.geometry import sample_rows
from labelquorum.common.picking import typical_of_each
from labelquorum.encoders.featurizer import Embedding
from labelquorum.evaluation.checks import Checks
from labelquorum.reporting.page.examples import Examples

PER_LIST, CONFUSED = 5, 4  # items in each of a class's lists, and classes that it is confused with
# The items in one list of all classes together, which keeps the page small.
TEXTS_IN_ALL, PICTURES_IN_ALL = 800, 200
RUNNER_UP_ROWS, RUNNER_UP_SHARE = 2000, 0.02
LEAST_CHECKED = 5  # labels of a class, to call it weak


def describe_classes(
    classes: pd.DataFrame, examples: Examples, embedding: Embedding, checks: Checks
) -> list[dict[str, Any]]:
    """Return the rows of `classes.csv`, in their order, with what the report adds to each."""
    n_classes, labels = len(classes), examples.labels
    budget = TEXTS_IN_ALL if examples.items.images is None else PICTURES_IN_ALL
    count = int(np.clip(budget // n_classes, 1, PER_LIST))
    typical = typical_of_each(embedding.features, labels, n_classes, count)
    wrong = np.flatnonzero(~checks.right)
    wrong = wrong[np.argsort(-examples.confidence[checks.rows[wrong]], kind="stable")]
    described = []
    for label, row in enumerate(classes.to_dict("records")):
        own = np.flatnonzero((labels == label) & ~examples.is_answer)
        mistakes = wrong[checks.labels[wrong] == label]
        shown = mistakes[:count]
        described.append(
            {str(name): value for name, value in row.items() if pd.notna(value)}
            | {
                "number": label,
                "size": row["items"],
                "confidence": examples.confidence[own].mean() if len(own) else None,
                "checked": int((checks.labels == label).sum()),
                "right": int((checks.labels[checks.right] == label).sum()),
                "real": int((checks.answers == label).sum()),
                "really": _commonest(checks.answers[mistakes], n_classes),
                "missed": _commonest(
                    checks.labels[wrong[checks.answers[wrong] == label]], n_classes
                ),
                "runners_up": _runners_up(examples.prediction.probabilities, own, label),
                "typical": examples.show(typical[label]),
                "least_sure": examples.least_sure(own, count),
                "mistakes": examples.show(checks.rows[shown], checks.answers[shown]),
            }
        )
    return described


def weakest(described: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the classes with the most wrong labels among the checked ones."""
    weak = [one for one in described if one["right"] < one["checked"] >= LEAST_CHECKED]
    return sorted(weak, key=lambda one: one["right"] - one["checked"])[:CONFUSED]


def _commonest(labels: np.ndarray, n_classes: int) -> list[tuple[int | None, int]]:
    """Return the commonest classes with their counts. None stands for all that the run lacks."""
    counts = pd.Series(labels.clip(max=n_classes)).value_counts().head(CONFUSED)
    pairs = zip(counts.index, counts, strict=True)
    return [(label if label < n_classes else None, count) for label, count in pairs]


def _runners_up(probabilities: np.ndarray, rows: np.ndarray, label: int) -> list[int]:
    """Return the other classes to which the items in `rows` give the most probability."""
    some = rows[sample_rows(len(rows), RUNNER_UP_ROWS)]
    mean = probabilities[some].sum(0) / max(len(some), 1)
    mean[label] = 0
    return [int(other) for other in np.argsort(-mean)[:CONFUSED] if mean[other] >= RUNNER_UP_SHARE]
