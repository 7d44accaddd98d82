"""How ids, and the names of classes, sources and columns, are written and compared."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

# Text that a spreadsheet would run. A plain number is not, whatever its sign.
FORMULA = re.compile(r"(?![+-][\d.,]+([eE][+-]?\d+)?$)'*[=+\-@\t\r]")
WHOLE_NUMBER = re.compile(r"([+-]?\d+)\.0+")
INDEX_LIKE = re.compile(r"|index|level_0|unnamed: \d+|__index_level_\d+__")  # pandas adds these
INTEGER = re.compile(r"-?\d+")


def name_key(name: str) -> str:
    """Return the form in which the names of columns and sources are compared."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def class_key(name: str) -> str:
    """Return the form in which labels are compared. `True`, `+1` and `1` are one class."""
    key = " ".join(name_key(name).split()).replace("\N{MINUS SIGN}", "-")
    return {"true": "1", "false": "0"}.get(key) or re.sub(r"^\+(?=\d+$)", "", key)


def as_text(value: Any) -> str | None:
    """Return a cell as text, so that 1, 1.0 and " 1" agree across formats. None if it is empty."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = str(value).strip()
    if FORMULA.match(text):  # drop the apostrophe that keeps it text in a spreadsheet
        text = text.lstrip("'")
    number = WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text or None


def as_texts(values: pd.Series) -> pd.Series:
    """Apply `as_text` to each cell."""
    codes, distinct = pd.factorize(values)
    convert = str if values.dtype.kind in "iu" else as_text
    texts = np.array([*map(convert, distinct), None], object)
    return pd.Series(texts[codes], index=values.index, dtype=object)


def with_one_spelling(names: pd.Series) -> pd.Series:
    """Apply `as_texts`, and give the names that `name_key` makes equal the same spelling."""
    codes, distinct = pd.factorize(names)
    texts = [unicodedata.normalize("NFC", as_text(name) or "") for name in distinct]
    chosen = {name_key(text): text for text in sorted(filter(None, texts), reverse=True)}
    spellings = np.array([*(chosen.get(name_key(text)) for text in texts), None], object)
    return pd.Series(spellings[codes], index=names.index, dtype=object)
