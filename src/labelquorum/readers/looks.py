"""Tells what one column holds, by its name and by the look of its values."""

import re

import numpy as np
import pandas as pd

from labelquorum.common.geometry import sample_rows
from labelquorum.data.items import BOOLEANS
from labelquorum.data.names import as_texts
from labelquorum.errors import InputError
from labelquorum.readers.cells import (
    DATE,
    SPREADSHEET_DAYS,
    UNIX_SECONDS,
    YEAR_LAST,
    as_list,
    date_order,
    dates_of_numbers,
    known_cells,
    read_dates,
    read_numbers,
)
from labelquorum.readers.images import SUFFIXES
from labelquorum.readers.tables import Table

JUDGED_CELLS = 10_000
FEW = 20  # so many distinct values are categories, and so few rows show no pattern
MOSTLY = 0.8
TEXT_WORDS = 4  # in the mean cell of free text

IMAGE_FILE = f"(?i).+({'|'.join(map(re.escape, sorted(SUFFIXES)))})"
ID_NAME = re.compile(r"(.* )?(id|uuid|guid|key|identifier|sku|isbn|ssn)|id .*")
SERIAL_NAME = re.compile(r"(.* )?(no|nr|num|number|ref|row|idx|index|phone|tel|mobile|account)")
CODE_NAME = re.compile(r"(.* )?(zip|zipcode|postcode|postal|postalcode|pincode|plz|cep|code)( ?5)?")
DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|at|on|joined|created|updated)|date .*")
CONTACT_NAME = re.compile(r"(.* )?(name|address|street|email|url|path|file|agent)( \d)?")
TEXT_NAME = re.compile(
    r"(.* )?(text|message|comment|description|body|title|subject|review|note|sentence|question"
    r"|content|summary|tweet|headline|query|feedback)s?"
)


def words_of(name: str) -> str:
    """Return a column's name in lower case, with a space between words: "customer id"."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub("([a-z])([A-Z])", r"\1 \2", name))).lower()


def look_of(table: Table, column: str) -> str:
    """Return a key of `cells.READERS`, or what else the column is, such as "ids" or "free text"."""
    filled = table[column].dropna().infer_objects()
    values = filled.iloc[sample_rows(len(filled), JUDGED_CELLS)]
    if values.empty:
        return "empty"
    if values.dtype.kind == "M":
        return "dates"
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
        if not isinstance(
            values.iloc[0], str
        ):  # whoever chose the type said that they are no amounts
            return "categories"
    if values.dtype.kind not in "iufm":
        lists = [as_list(cell) for cell in values.head(FEW)]
        widths = {0 if one is None else len(one) for one in lists}
        if len(widths) == 1 and 0 not in widths:
            return "lists"
        if has_nested(values):
            return "nested values"
        values = known_cells(values)
        if values.empty:
            return "categories"
        if _are_booleans(values):
            return "booleans"
        if values.str.fullmatch(IMAGE_FILE).all():
            return "image files"
        if _are_dates(values):
            return _look_of_dates(values)
        if values.str.fullmatch(r"\d+").all() and values.str.match(r"0\d\d").any():
            return "ids" if _mostly_distinct(values) else "codes"

    name = words_of(column)
    sample = Table(values.to_frame(column), table.name, decimal_comma=table.decimal_comma)
    try:
        numbers = read_numbers(sample, column)
    except InputError:  # 1.234 among decimal commas
        return "ambiguous numbers"
    if numbers.notna().all():
        return _look_of_numbers(name, numbers, len(filled))
    is_code = ID_NAME.fullmatch(name) or CODE_NAME.fullmatch(name) or SERIAL_NAME.fullmatch(name)
    are_amounts = numbers.nunique() > FEW / 2 or (numbers % 1 > 0).any()  # unlike 1, 2, 3, "4+"
    if numbers.notna().mean() > MOSTLY and are_amounts and not is_code:
        return "numbers"  # reading it names the cells that are not
    return _look_of_words(name, values.astype("str"))


def has_nested(values: pd.Series) -> bool:
    """Tell whether any cell holds several values, or bytes."""
    if values.dtype.kind != "O" or isinstance(values.dtype, pd.StringDtype | pd.CategoricalDtype):
        return False
    several = list | tuple | dict | set | bytes | np.ndarray
    return any(isinstance(cell, several) for cell in values)


def _are_booleans(text: pd.Series) -> bool:
    spellings = set(as_texts(text.drop_duplicates()).str.lower())
    if not spellings <= set(BOOLEANS) or spellings <= {"0", "1"}:
        return False
    # Letters are codes for something else, unless they are one of the two pairs.
    return any(len(word) > 1 for word in spellings) or spellings in ({"t", "f"}, {"y", "n"})


def _mostly_distinct(values: pd.Series) -> bool:
    return values.nunique() > max(FEW, len(values) / 2)


def _are_dates(text: pd.Series) -> bool:
    if text.str.fullmatch(DATE).mean() <= MOSTLY:
        return False
    sample = text.head(10 * FEW)
    dates = read_dates(Table(sample.to_frame("date"), ""), "date", first="day")
    is_version = sample.str.fullmatch(r"\d\.\d+\.\d\d").all()
    return bool(dates.notna().mean() > MOSTLY and not is_version)


def _look_of_dates(text: pd.Series) -> str:
    if not text.str.match(YEAR_LAST).any():
        return "dates"
    first = date_order(text)
    return f"{first}-first dates" if first else "ambiguous dates"


def _look_of_numbers(name: str, numbers: pd.Series, n_filled: int) -> str:
    distinct, low, high = numbers.nunique(), numbers.min(), numbers.max()
    is_whole = distinct > 2 and bool((numbers % 1 == 0).all())
    if is_whole and ID_NAME.fullmatch(name):
        return "ids" if distinct > len(numbers) / 2 else "codes"
    if is_whole and CODE_NAME.fullmatch(name):
        return "codes"
    if is_whole and SERIAL_NAME.fullmatch(name) and distinct > max(FEW, 0.95 * len(numbers)):
        return "ids"
    start, end = UNIX_SECONDS
    if any(start * 1000**power < low <= high < end * 1000**power for power in range(4)):
        return "dates"
    if DATE_NAME.fullmatch(name) and SPREADSHEET_DAYS[0] < low <= high < SPREADSHEET_DAYS[1]:
        return "dates"
    if not is_whole or len(numbers) < FEW or low < 0:
        return "numbers"
    if 1e7 < low <= high < 1e8 and dates_of_numbers(numbers).notna().all():
        return "dates"
    equally_long = len(f"{low:.0f}") == len(f"{high:.0f}")
    if distinct == len(numbers):
        is_sorted = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
        counts_rows = high - low < (20 if is_sorted else 2) * n_filled
        is_serial = low >= (1e7 if equally_long else 1e15)
        return "ids" if counts_rows or is_serial else "numbers"
    # Amounts of five digits that repeat so often are round, or end in 9. Postcodes do not.
    are_round = (numbers.drop_duplicates() % 100).isin([0, 50, 90, 95, 99]).mean() > 0.5
    repeat = distinct < len(numbers) / 10 and high - low > 100 * distinct
    return "codes" if equally_long and 1e4 <= low < 1e5 and repeat and not are_round else "numbers"


def _look_of_words(name: str, text: pd.Series) -> str:
    distinct = text.nunique()
    is_code = ID_NAME.fullmatch(name) or CODE_NAME.fullmatch(name)
    all_differ = distinct == len(text) > 1
    if distinct > FEW or all_differ:
        # Scripts from Thai on put no space between words, which are about two characters long.
        words = text.str.count(r"\S+") + text.str.count("[\u0e00-\u0eff\u3000-\u9fff]") / 2
        is_prose = words.mean() >= TEXT_WORDS and not CONTACT_NAME.fullmatch(name)
        if not is_code and (is_prose or TEXT_NAME.fullmatch(name)):
            return "free text"
    if _mostly_distinct(text) or all_differ:
        is_phrase = not is_code and text.str.contains(" ").any()
        return "names" if is_phrase else "ids"
    return "codes" if is_code else "categories"
