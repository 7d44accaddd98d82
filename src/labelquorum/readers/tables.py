"""Reads one table, in any of the supported formats, without changing a value."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from labelquorum.data.names import name_key
from labelquorum.errors import InputError, examples, one_line, refuse
from labelquorum.readers.delimited import as_utf8, read_cells
from labelquorum.readers.formats import (
    FORMATS,
    JSON,
    is_parquet,
    is_table,
    parquet_parts,
    suffix_of,
)
from labelquorum.readers.header import Layout, blank_as_missing, find_header, under_header
from labelquorum.readers.json_records import read_json
from labelquorum.readers.parquet import parquet_batches, read_parquet

GZIP_START = b"\x1f\x8b"
# Numbers whose last mark cannot stand between thousands, perhaps with a sign or a currency.
FRACTION = r"\W*(\d[\d\W]*\.(\d\d?|\d{4,})|0?\.\d+)\W*"
COMMA_FRACTION = r"\W*(\d(\d|[^\w,])*,(\d\d?|\d{4,})|0,\d+)\W*"
NUMBER = r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)"


@dataclass(frozen=True)
class Dialect:
    """What the user says about the files. A file that shows otherwise is read as it shows."""

    encoding: str = "utf-8-sig"  # for a file that is not UTF-8, and has no byte order mark
    delimiter: str | None = None  # for a file whose header holds it
    decimal: str | None = None  # "point" or "comma"
    sheet: str | None = None


@dataclass(frozen=True)
class Table:
    """Columns are found whatever their letter case. An empty cell is missing; `NA` is text."""

    frame: pd.DataFrame
    name: str
    delimiter: str | None = None
    decimal_comma: bool = False
    notes: tuple[str, ...] = ()  # sentences for the summary, on how the file was read
    layout: Layout | None = None  # where the rows lie in a CSV file or a sheet
    sheet: str | None = None
    path: Path | None = None  # of a file of labels

    def __len__(self) -> int:
        return len(self.frame)

    def find(self, column: str) -> str | None:
        """Return the table's own spelling of `column`, or None if it has no such column."""
        return self._names.get(name_key(column))

    @cached_property
    def _names(self) -> dict[str, str]:
        return {name_key(name): name for name in self.frame.columns}

    def __contains__(self, column: str) -> bool:
        return self.find(column) is not None

    def __getitem__(self, column: str) -> pd.Series:
        name = self.find(column)
        if name is None:
            known = examples(self.frame.columns, 12)
            missing = f"{self.name}: no column {column!r}; the columns are {known}"
            raise InputError(". ".join([missing, *self.notes]))
        return self.frame[name]

    def positions(self, n_items: int) -> np.ndarray | None:
        """Return the item of each row, if the table has a row for each of `n_items`. Otherwise
        None.

        Empty rows count where they make up the number, as when no source voted on an item.
        """
        if len(self) == n_items:
            return np.arange(n_items)
        if self.layout is None or not len(self):
            return None
        places = self.layout.rows.to_numpy() - self.layout.header - 1
        return places if places[-1] < n_items < self.layout.height - self.layout.header else None

    def has_decimal_commas(self, column: str) -> bool:
        """Tell whether the file has them, or the column has numbers such as 1,5 and none such as
        1.5."""
        if self.decimal_comma:
            return True
        text = self[column].astype("str")
        return text.str.fullmatch(COMMA_FRACTION).any() and not text.str.fullmatch(FRACTION).any()

    def numbers(self, column: str) -> pd.Series:
        """Return the column as floats, with NaN for whatever is not a number."""
        values = self[column]
        if pd.api.types.is_numeric_dtype(values):
            return values.astype(np.float64)
        text = values.astype("str").str.strip()
        if not text.str.isascii().all():  # full-width digits, and the typographer's minus
            text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
        if self.has_decimal_commas(column):
            refuse(
                text[text.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}") & text.str.contains(",").any()],
                f"{self.name}, column {column!r}",
                "a point among decimal commas may mark thousands or a fraction",
                "Save the numbers without a thousands separator.",
            )
            text = text.str.replace(",", ".")
        is_number = text.str.fullmatch(NUMBER, case=False)
        return text.where(is_number).astype("float64[pyarrow]").astype(np.float64)


def read_table(path: Path, dialect: Dialect) -> Table:
    """Read a file, or a folder of Parquet parts."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with _naming_errors(path.name):
        if is_parquet(path):
            return _as_table(read_parquet(path), path.name, dialect)
        if not is_table(path):
            raise InputError(f"{path.name}: a table must be {FORMATS}")
        return parse_table(path.read_bytes(), path.name, dialect)


def parse_table(content: bytes, name: str, dialect: Dialect) -> Table:
    """Read the bytes of a file called `name`, which is in any format but Parquet."""
    if content.startswith(GZIP_START):
        content = gzip.decompress(content)
    suffix = suffix_of(name)
    if suffix == ".xlsx":
        return _from_workbook(content, name, dialect)
    content = as_utf8(content, dialect.encoding)
    if suffix in JSON:
        return _as_table(read_json(content, name, lines=suffix != ".json"), name, dialect)
    preferred = dialect.delimiter or ("\t" if suffix == ".tsv" else None)
    cells, delimiter = read_cells(content, name, preferred)
    return _from_grid(cells, find_header(cells, name), name, dialect, delimiter)


def stream_parquet(path: Path, dialect: Dialect, size: int) -> Iterator[Table]:
    """Yield at least one table. Each has `size` rows, but for the last."""
    with _naming_errors(path.name):
        for frame in parquet_batches(path, size):
            yield _as_table(frame, path.name, dialect)


def count_rows(path: Path) -> int:
    """Return the number of rows of a Parquet table, without reading them."""
    with _naming_errors(path.name):
        return sum(pq.read_metadata(part).num_rows for part in parquet_parts(path))


@contextmanager
def _naming_errors(name: str) -> Iterator[None]:
    """Each library has errors of its own for a damaged file. They all become one that names it."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{name} has another encoding: save it as UTF-8, or set encoding= (cp1252, shift_jis)"
        ) from error
    except Exception as error:
        raise InputError(f"{name} cannot be read: {one_line(error)}") from error


def _from_workbook(content: bytes, name: str, dialect: Dialect) -> Table:
    from labelquorum.readers.workbook import read_sheet  # a served model has no xlsx library

    sheet = read_sheet(content, name, dialect.sheet)
    table = _from_grid(sheet.cells, sheet.header, name, dialect)
    notes = table.notes
    if sheet.other_sheets:
        others = examples(sheet.other_sheets, 12)
        notes = (f"{name}: read the sheet {sheet.name!r}, and not {others}.", *notes)
    return replace(table, sheet=sheet.name, notes=notes)


def _from_grid(
    cells: pd.DataFrame, header: int, name: str, dialect: Dialect, delimiter: str | None = None
) -> Table:
    frame, layout = under_header(cells, header, name)
    has_title = blank_as_missing(cells.iloc[:header]).notna().any(axis=None)
    notes = (f"{name}: the header is row {header + 1}.",) if has_title else ()
    return replace(_as_table(frame, name, dialect, delimiter), layout=layout, notes=notes)


def _as_table(
    frame: pd.DataFrame, name: str, dialect: Dialect, delimiter: str | None = None
) -> Table:
    names = pd.Index([str(column).strip() for column in frame.columns])
    refuse(names[names.map(name_key).duplicated()], name, "columns share a name")
    comma = dialect.decimal == "comma" or (dialect.decimal is None and delimiter == ";")
    return Table(frame.set_axis(names, axis=1).reset_index(drop=True), name, delimiter, comma)
