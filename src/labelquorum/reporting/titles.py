"""Short titles for the classes that have no name, from their words or their columns."""

import numpy as np
import pandas as pd

from labelquorum.common.geometry import sample_rows
from labelquorum.data.items import Items
from labelquorum.data.opinions import is_unnamed

PARTS, MAX_ITEMS, MAX_VALUES = 3, 20_000, 20
STEM = 5  # words that share so many first letters count as one
NOTABLE = 0.4  # standard deviations between a class's mean and that of all items


def class_titles(
    items: Items, classes: list[str], labels: np.ndarray, words: pd.Series | None
) -> list[str]:
    """Return a title for each unnamed class, and an empty one for the others."""
    if not any(map(is_unnamed, classes)):
        return [""] * len(classes)
    if words is not None:
        titles = [_of_words(telling.split(", ")) for telling in words]
    else:
        rows = sample_rows(len(labels), MAX_ITEMS)
        titles = column_titles(named_columns(items.take(rows)), labels[rows], len(classes))
    return [title if is_unnamed(name) else "" for name, title in zip(classes, titles, strict=True)]


def _of_words(words: list[str]) -> str:
    distinct: list[str] = []
    for word in words:
        if not any(
            word[:STEM].startswith(seen[:STEM]) or seen.startswith(word) for seen in distinct
        ):
            distinct.append(word)
    return ", ".join(distinct[:PARTS])


def named_columns(items: Items) -> pd.DataFrame:
    """Return the features that came as columns with names."""
    if "columns" in items.columns:
        return pd.DataFrame(items.vectors, columns=items.columns["columns"])
    return pd.DataFrame() if items.table is None else items.table[items.feature_columns]


def column_titles(table: pd.DataFrame, labels: np.ndarray, n_classes: int) -> list[str]:
    """Name the columns in which each class lies furthest out, as in "high age, job: cook"."""
    traits = []  # the column, a phrase, and each item's value
    for name, cells in table.items():
        if cells.dtype.kind == "O":
            common = cells.value_counts().index[:MAX_VALUES]
            traits += [(name, f"{name}: {value}", cells == value) for value in common]
        else:
            high, low = ("late", "early") if cells.dtype.kind == "M" else ("high", "low")
            traits += [
                (name, f"{high} {name}", cells.rank()),
                (name, f"{low} {name}", -cells.rank()),
            ]
    if not traits:
        return [""] * n_classes
    names, phrases, columns = zip(*traits, strict=True)
    values = pd.DataFrame(np.column_stack(columns).astype(float))
    means = ((values - values.mean()) / values.std()).groupby(labels).mean()
    titles = []
    for strengths in means.reindex(range(n_classes)).to_numpy():
        ranked = pd.DataFrame({"name": names, "phrase": phrases, "strength": strengths})
        ranked = ranked[ranked.strength > NOTABLE].sort_values("strength", ascending=False)
        titles.append(", ".join(ranked.drop_duplicates("name").phrase[:PARTS]))
    return titles
