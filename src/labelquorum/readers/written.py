"""Gives the classes back to Python as the values that the user wrote, and not as text."""

from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.data.names import INTEGER, as_text, class_key
from labelquorum.data.opinions import is_unnamed
from labelquorum.errors import InputError
from labelquorum.readers.folder import Folder
from labelquorum.readers.votes import vote_columns


def written_labels(folder: Folder, declared: list[Any] | None) -> list[Any]:
    """Return the declared classes, and then the distinct labels of the folder's tables."""
    labels = list(declared or [])
    for table in folder.tables("votes"):
        labels += _distinct([table[name] for name in vote_columns(folder, table, None)[1]])
    for table in [*folder.tables("gold"), *folder.tables("candidates")]:
        labels += _distinct([table["label"]])
    fractions = [x for x in labels if isinstance(x, float | np.floating) and not _is_whole(x)]
    if set(fractions) - set(declared or []):
        raise InputError("Unknown label type: continuous or infinite values are not classes")
    return labels


def _distinct(columns: list[pd.Series]) -> list[Any]:
    """Integers that a gap has turned into floats become integers again."""
    labels: list[Any] = []
    for column in columns:
        cells = column.explode() if column.dtype == object else column
        labels += filter(pd.api.types.is_scalar, cells.dropna().drop_duplicates().tolist())
    if any(column.hasnans for column in columns):
        return [int(label) if _is_whole(label) else label for label in labels]
    return labels


def _is_whole(label: Any) -> bool:
    return isinstance(label, float | np.floating) and float(label).is_integer()


def as_written(classes: list[str], labels: list[Any]) -> np.ndarray:
    """Return each class as the first of `labels` that stands for it.

    Unless some label is text, a class that none stands for is a number too.
    """
    first = {class_key(as_text(label) or ""): label for label in reversed(labels)}
    found = [first.get(class_key(name)) for name in classes]
    are_numbers = not any(isinstance(value, str) for value in found)
    unused = (number for number in count() if str(number) not in map(class_key, classes))
    values: list[Any] = []
    for name, value in zip(classes, found, strict=True):
        if value is not None:
            values.append(value)
        elif are_numbers and INTEGER.fullmatch(name):
            values.append(int(name))
        else:
            values.append(next(unused) if are_numbers and is_unnamed(name) else name)
    return as_array(values)


def as_array(values: list[Any]) -> np.ndarray:
    """Return the values as an array, in which numbers do not become text beside other text."""
    n_texts = sum(isinstance(value, str) for value in values)
    return np.array(values, object if 0 < n_texts < len(values) else None)
