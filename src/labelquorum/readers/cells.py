"""Reads a column as numbers, booleans, categories, dates or lists, however its cells are typed."""

import json
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from labelquorum.data.items import BOOLEANS
from labelquorum.data.names import as_texts
from labelquorum.errors import refuse
from labelquorum.readers.tables import Table

# What people and programs write for "not known" among numbers, dates and booleans.
UNKNOWN = r"(?i)|#?n/?a|n\.a\.|nan|nat|none|null|nil|missing|unknown|\\n|[-–—?.]+|#[a-z/0]+[!?]"  # noqa: RUF001
SYMBOLS = "[%$€£¥₹]|^(USD|EUR|GBP|CHF)|(USD|EUR|GBP|CHF)$"
SPACES = "[ '\u2019\u00a0\u202f]"  # that group digits

TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?"
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_LAST = r"(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d\d)"
DAYS = [
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|(19|20)\d\d-(0[1-9]|1[0-2])",
    YEAR_LAST,
    rf"(\d{{1,2}}(st|nd|rd|th|\.)?[- ])?{MONTH},?[- ](\d{{4}}|\d\d)",
    rf"{MONTH} \d{{1,2}}(st|nd|rd|th)?,? \d{{4}}",
]
ZONE = r" ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)"
DATE = rf"(?i)([a-z]+,? )?({'|'.join(DAYS)})((t|,? ){TIME}({ZONE})?)?|{TIME}"
UNIX_SECONDS = (9e8, 2.2e9)  # from 1998 to 2039
SPREADSHEET_DAYS = (20_000, 60_000)  # from 1954 to 2064, counted from the last days of 1899


def known_cells(values: pd.Series) -> pd.Series:
    """Return the cells as stripped text, without the empty ones and those such as N/A."""
    text = values.dropna().astype("str").str.strip()
    return text[~text.str.fullmatch(UNKNOWN)]


def read_numbers(table: Table, column: str) -> pd.Series:
    """Return the column as floats, and NaN for other cells. $1,200.50 and 12% are numbers."""
    values = table[column].infer_objects()
    if values.dtype.kind == "m":
        return values.dt.total_seconds()
    numbers = table.numbers(column)
    text = known_cells(values[numbers.isna()])
    if text.empty:
        return numbers
    text = text.str.replace(SYMBOLS, "", regex=True).str.strip()
    for negative in (r"^\((.*)\)$", r"^([\d.,]+)-$"):  # as accountants write them
        text = text.str.replace(negative, r"-\1", regex=True)
    has_commas = table.has_decimal_commas(column)
    grouping, point = (f"({SPACES}|[.])", ",") if has_commas else (f"({SPACES}|,)", "[.]")
    grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+({point}\d+)?")
    text[grouped] = text[grouped].str.replace(grouping, "", regex=True)
    plain = replace(table, frame=text.to_frame(column), decimal_comma=has_commas)
    return numbers.fillna(plain.numbers(column))


def read_categories(table: Table, column: str) -> pd.Series:
    return as_texts(table[column]).astype("str").astype("category")


def read_booleans(table: Table, column: str) -> pd.Series:
    """Return the categories true and false. Any other value is missing."""
    return read_categories(table, column).str.lower().map(BOOLEANS).astype("str").astype("category")


def dates_of_numbers(numbers: pd.Series) -> pd.Series:
    """Read 20240131, a spreadsheet's count of days, and Unix time in seconds to nanoseconds."""
    thousands = np.round(np.log10(numbers.where(numbers > 0) / 1e9) / 3).clip(0, 3)
    seconds = (numbers / 1000**thousands).where(numbers.between(1e8, 9e18))
    seconds = seconds.mask(numbers.between(*SPREADSHEET_DAYS), (numbers - 25_569) * 86_400)
    days = numbers[numbers.between(19_000_101, 21_001_231)].astype(np.int64).astype("str")
    dates = pd.to_datetime(seconds.where(seconds < 9e9).round(), unit="s").astype("datetime64[s]")
    return dates.fillna(pd.to_datetime(days, format="%Y%m%d", errors="coerce"))


def date_order(text: pd.Series) -> str | None:
    """Return "day" or "month" if dates such as 31/01/2024 show which is first, and else None."""
    parts = text.str.extract(f"^{YEAR_LAST}").dropna()
    if (parts[2].astype(int) > 12).any():
        return "month"
    if (parts[0].astype(int) > 12).any() or (parts[1] == ".").any():
        return "day"
    return None


def read_dates(table: Table, column: str, first: str | None = None) -> pd.Series:
    """Return the column as moments in UTC, and NaT for other cells.

    `first` says whether 01/02/2024 starts with the "day" or the "month", if the column does not.
    """
    values = table[column]
    if values.dtype.kind == "M":
        return _in_utc(values)
    text = known_cells(values)
    codes, distinct = pd.factorize(text)
    dates = _parse_dates(pd.Series(distinct), first)
    return dates.take(codes).set_axis(text.index).reindex(values.index)


def _parse_dates(text: pd.Series, first: str | None) -> pd.Series:
    is_number = text.str.fullmatch(r"\d+(\.\d+)?")
    dates = dates_of_numbers(text[is_number].astype(np.float64)).reindex(text.index)
    text = text[text.str.fullmatch(DATE)]
    text = text.mask(text.str.fullmatch(f"(?i){TIME}"), "1970-01-01 " + text)
    year_last = text.str.match(YEAR_LAST)
    first = date_order(text[year_last]) or first
    parts = [(text[~year_last], False)]
    if first:
        parts.append((text[year_last], first == "day"))
    for part, swapped in parts:
        if len(part):
            with warnings.catch_warnings(action="ignore"):  # of a day that is not first
                guessed = guess_datetime_format(part.iloc[0], swapped)
            usual = guessed if guessed and ("%d" in guessed[:2]) == swapped else "ISO8601"
            for form in (usual, "mixed"):  # the last takes any form, but a cell at a time
                rest = part[dates[part.index].isna()]
                found = pd.to_datetime(rest, "coerce", dayfirst=swapped, utc=True, format=form)
                dates = dates.fillna(_in_utc(found))
    return dates


def _in_utc(dates: pd.Series) -> pd.Series:
    return pd.to_datetime(dates, utc=True).dt.tz_localize(None).astype("datetime64[s]")


def as_list(cell: Any) -> np.ndarray | None:
    """Return a cell that holds a list of numbers, or its JSON, as an array. Else return None."""
    try:
        if isinstance(cell, str) and re.match(r"\s*\[", cell):
            cell = json.loads(cell)
        values = np.asarray(cell)
    except ValueError:
        return None
    return values if values.ndim == 1 and len(values) and values.dtype.kind in "iuf" else None


def read_lists(table: Table, column: str) -> np.ndarray:
    """Return (N, D) float32, from a list of D numbers in each cell."""
    rows = [as_list(cell) for cell in table[column]]
    widths = pd.Series([0 if row is None else len(row) for row in rows])
    refuse(
        np.flatnonzero((widths == 0) | (widths != widths.mode().max())) + 1,
        f"{table.name}, column {column!r}",
        "rows do not hold a list of as many numbers as the others",
    )
    return np.array(rows, np.float32)


READERS: dict[str, Callable[[Table, str], pd.Series]] = {
    "numbers": read_numbers,
    "categories": read_categories,
    "codes": read_categories,
    "booleans": read_booleans,
    "dates": read_dates,
    "day-first dates": partial(read_dates, first="day"),
    "month-first dates": partial(read_dates, first="month"),
}


def read_column(table: Table, column: str, role: str) -> pd.Series:
    """Read it as `READERS` does, but refuse the cells that are no number or no date."""
    cells = READERS[role](table, column)
    if cells.dtype.kind in "fM":
        remedy = "Write them as 2024-01-31."
        if role == "numbers":
            remedy = "Correct them, set decimal=comma, or name the features with columns=."
        strays = known_cells(table[column][cells.isna()])
        refuse(strays, table.name, f"values of column {column!r} are not {role}", remedy)
    return cells
