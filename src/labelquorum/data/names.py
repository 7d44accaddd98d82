"""How ids, and the names of classes, sources and columns, are written and compared."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

# Text that a spreadsheet would run. A plain number is not, whatever its sign.
FORMULA = re.compile(r"(?![+-][\d.,]+([eE][+-]?\d+)?$)'*[=+\-@\t\r]")


def name_key(name: str) -> str:
    """The form in which column and class names are compared."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def as_text(value: Any) -> str | None:
    """A cell as text, so that 1, 1.0 and " 1" agree across formats. None for an empty cell."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    text = str(value).strip()
    if FORMULA.match(text):  # the apostrophe that keeps it text in a spreadsheet
        text = text.lstrip("'")
    whole, point, fraction = text.partition(".")
    return (
        whole if point and whole.lstrip("-").isdigit() and set(fraction) == {"0"} else text
    ) or None


def as_texts(values: pd.Series) -> pd.Series:
    """`as_text` of each cell."""
    codes, distinct = pd.factorize(values)
    spellings = np.array(
        [*map(str if values.dtype.kind in "iu" else as_text, distinct), None], object
    )
    return pd.Series(spellings[codes], index=values.index, dtype=object)


def with_one_spelling(names: pd.Series) -> pd.Series:
    """`as_texts`, with one spelling for names that `name_key` makes equal."""
    names = as_texts(names)
    distinct = sorted(names.dropna().unique(), reverse=True)
    chosen = {name_key(name): name for name in distinct}
    return names.map({name: chosen[name_key(name)] for name in distinct})
