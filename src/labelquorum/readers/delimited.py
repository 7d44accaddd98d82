"""Cuts the text of a CSV or TSV file into a grid of cells."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelquorum.errors import InputError
from labelquorum.readers.header import MAX_TITLE_ROWS

DELIMITERS = ("\t", ";", ",", "|")  # of two that fit equally well, the first is taken
ONE_COLUMN = "\x1f"  # a delimiter that no text holds
SAMPLE_LINES = 200
CHUNK_ROWS = 256  # with more lists alive at once, Python collects garbage and slows down

# A cell of a TSV line that starts with a quote, but is not a whole quoted text.
STRAY_QUOTE = re.compile(r'(?:^|\t)"(?!(?:[^"\t]|"")*+"(?:\t|[\r\n]*$))')

csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document


def as_utf8(content: bytes, encoding: str) -> bytes:
    """Recode a text file. `encoding` counts only if the file is not UTF-8 or marked UTF-16."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # Excel cuts emoji in half, and a half becomes the replacement character.
        wide = "utf-32" if content.startswith(codecs.BOM_UTF32_LE) else "utf-16"
        return content.decode(wide, "replace").encode()
    if not _is_utf8(content):
        content = content.decode(encoding).encode()
    if b"\0" in content[:4]:
        raise UnicodeError("UTF-16 without a byte order mark")
    return content.removeprefix(codecs.BOM_UTF8)


def _is_utf8(content: bytes) -> bool:
    if b"\0" in content[:4] or b"\x1b$B" in content:  # UTF-16 and ISO-2022-JP pass for ASCII
        return False
    try:
        pa.scalar(content, pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def read_cells(content: bytes, name: str, preferred: str | None) -> tuple[pd.DataFrame, str]:
    """Return the cells of UTF-8 text, with a row for each row of the file, and the delimiter."""
    content = content.replace(b"\r\r\n", b"\r\n")  # as Python's csv module can write on Windows
    sample = list(islice(filter(str.strip, _lines(content)), SAMPLE_LINES))
    delimiter = _choose_delimiter(sample, preferred)
    unquoted = delimiter == "\t" and _has_stray_quotes(content)
    try:
        cells = _parse(content, name, delimiter, csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)
    except InputError:
        if delimiter != ONE_COLUMN:
            raise
        cells = _parse(content, name, delimiter, csv.QUOTE_NONE)  # a text on each line
    return cells, (preferred or ",") if delimiter == ONE_COLUMN else delimiter


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _choose_delimiter(sample: list[str], preferred: str | None) -> str:
    """Return the delimiter with which the most rows fit under the header, or else ONE_COLUMN."""
    rows = {mark: list(csv.reader(sample, delimiter=mark)) for mark in DELIMITERS}
    in_first_row = [mark for mark in DELIMITERS if sample and len(rows[mark][0]) > 1]
    if preferred in in_first_row:
        return preferred
    shares = {mark: _share_that_fits(rows[mark]) for mark in DELIMITERS}
    best = max([*in_first_row, *DELIMITERS], key=shares.__getitem__)
    if shares[best] > 0.5:
        return best
    if preferred is not None:
        return preferred if shares[preferred] else ONE_COLUMN
    return max(in_first_row, key=shares.__getitem__, default=ONE_COLUMN)


def _share_that_fits(rows: list[list[str]]) -> float:
    """Return the share of the rows that are cut as the header is. Rows of one cell above it are
    titles."""
    top = next((k for k, row in enumerate(rows[: MAX_TITLE_ROWS + 1]) if len(row) > 1), None)
    if top is None:
        return 0.0
    header, widths = rows[top], np.array([len(row) for row in rows[top:]])
    if top == 0:  # a row may leave out its last cells
        return float(np.mean((widths > 1) & (widths <= len(header))))
    is_prose = header[1].startswith(" ") or rows[0][0].strip().lower() == "text"
    if is_prose or len(widths) == 1:  # not a header under a title, but a text under its name
        return 0.0
    return float(np.mean(widths == len(header)))


def _has_stray_quotes(content: bytes) -> bool:
    """Tell whether a TSV file has a row on each line, and quotes that would join or break those
    rows.

    A quoted text that truly spans lines leaves some of them with too few tabs, or with none.
    """
    if b'"' not in content:
        return False
    strays = {line.count("\t") for line in _lines(content) if STRAY_QUOTE.search(line)}
    if not strays:
        return False
    tabs = np.trim_zeros([line.count("\t") for line in _lines(content) if line.strip()], "f")
    return strays == {tabs[0]} and min(tabs) > 0 and max(tabs) == tabs[0]


def _parse(content: bytes, name: str, delimiter: str, quoting: int) -> pd.DataFrame:
    """Read as many columns as the first rows have, and one more for all that lies beyond them."""
    rows = _rows(content, name, delimiter, quoting)
    chunks = iter(lambda: list(islice(rows, CHUNK_ROWS)), [])
    lists = pa.chunked_array(chunks, pa.list_(pa.string()))
    lengths = pc.list_value_length(lists)
    width = pc.max(lengths[:CHUNK_ROWS]).as_py() or 1
    padded = pc.list_slice(lists, 0, width, return_fixed_size_list=True)
    columns = [pc.list_element(padded, k) for k in range(width)]
    if (pc.max(lengths).as_py() or 0) > width:
        columns.append(pc.binary_join(pc.list_slice(lists, width), ""))
    return pd.DataFrame({k: pd.array(column, "str") for k, column in enumerate(columns)})


def _rows(content: bytes, name: str, delimiter: str, quoting: Any) -> Iterator[list[str]]:
    reader = csv.reader(_lines(content), delimiter=delimiter, quoting=quoting, strict=True)
    finished = 0
    try:
        for row in reader:
            finished = reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(
            f"{name} cannot be read: the row on line {finished + 1} opens a quote, and does not "
            'close it at the end of a cell. Inside a quoted text, write " as "".'
        ) from error
