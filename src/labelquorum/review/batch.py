"""The review of a scored batch holds the labels that were not accepted."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from labelquorum.data.items import Items
from labelquorum.review.rows import contents, suggestions, with_places

MAX_ROWS = 10_000  # where the user sets no size


def unaccepted_rows(labels: Iterable[pd.DataFrame], size: int | None) -> np.ndarray:
    """Return the rows of a batch that are not accepted, the least sure first."""
    doubts = np.concatenate(
        [np.where(part.get("accepted", False), -1, 1 - part["confidence"]) for part in labels]
    )
    rows = np.flatnonzero(doubts >= 0)
    return rows[np.argsort(-doubts[rows], kind="stable")[: MAX_ROWS if size is None else size]]


def batch_review(
    rows: np.ndarray, parts: Iterable[tuple[pd.DataFrame, Items]], classes: list[str]
) -> pd.DataFrame:
    """Return the review of those `rows`, from each part's labels and items."""
    tables, first = [], 0
    for labels, items in parts:
        inside = rows[(first <= rows) & (rows < first + len(labels))] - first
        chosen = labels.iloc[inside]
        probabilities = chosen[[f"p_{name}" for name in classes]].to_numpy()
        why, confidence = np.full(len(inside), "doubtful"), chosen["confidence"].to_numpy()
        table = suggestions(chosen["id"], probabilities, confidence, classes, why)
        tables.append(table.join(contents(items, inside)).set_axis(first + inside))
        first += len(labels)
    return with_places(pd.concat(tables).loc[rows].reset_index(drop=True), 1)
