"""The words and marks that a review's writer and its reader share."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

CONFIRM, CANNOT_TELL, NEW_CLASS = "ok", "cannot tell", "new:"  # what a reviewer may answer
SUGGESTIONS = ["suggested", "runner_up", "third"]  # columns of the likeliest classes
SHEET = "review"
MAX_CELL = 32_000  # characters; a cell of Excel holds few more
PLACE = re.compile(r"round (?P<round>\d+) (?P<review>\w+) (?P<kind>picked|drawn) (?P<number>\d+)")


def places(round_number: int, contents: Iterable[str], is_drawn: np.ndarray) -> list[str]:
    """Return each row's place, such as "round 2 3fa91c drawn 17", given what identifies each item.

    Places show where a reviewer stopped and what was skipped, however the file was sorted or split.
    """
    review = hashlib.blake2b(" ".join(contents).encode(), digest_size=3).hexdigest()
    numbers = np.where(is_drawn, is_drawn.cumsum(), (~is_drawn).cumsum())
    return [
        f"round {round_number} {review} {'drawn' if drawn else 'picked'} {number}"
        for drawn, number in zip(is_drawn, numbers, strict=True)
    ]


def parse_places(cells: pd.Series) -> pd.DataFrame:
    """Return the round, review, kind and number of those `cells` that hold a place."""
    parts = cells.dropna().astype("str").str.extract(PLACE).dropna()
    return parts.astype({"round": np.int64, "number": np.int64})
