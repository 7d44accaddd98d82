"""Reads one table, in any of the supported formats, without changing a value."""

import csv
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from labelquorum.data.names import as_text, name_key
from labelquorum.errors import InputError, examples, one_line, refuse
from labelquorum.readers.formats import parquet_parts

SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".xlsx")
MAX_TITLE_ROWS = 5

csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document


@dataclass(frozen=True)
class Dialect:
    """What a file does not say about itself."""

    encoding: str = "utf-8-sig"  # UTF-8, with or without a byte order mark
    delimiter: str | None = None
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

    def __len__(self) -> int:
        return len(self.frame)

    def find(self, column: str) -> str | None:
        return self._names.get(name_key(column))

    @cached_property
    def _names(self) -> dict[str, str]:
        return {name_key(name): name for name in self.frame.columns}

    def __contains__(self, column: str) -> bool:
        return self.find(column) is not None

    def __getitem__(self, column: str) -> pd.Series:
        if (name := self.find(column)) is None:
            known = examples(self.frame.columns, 12)
            raise InputError(f"{self.name}: no column {column!r}; the columns are {known}")
        return self.frame[name]

    def numbers(self, column: str) -> pd.Series:
        """The column as floats, with NaN for whatever is not a number."""
        values = self[column]
        if pd.api.types.is_numeric_dtype(values):
            return values.astype(np.float64)
        text = values.astype("str").str.strip()
        if self.decimal_comma:
            refuse(
                text[text.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}") & text.str.contains(",").any()],
                f"{self.name}, column {column!r}",
                "a point among decimal commas may mark thousands or a fraction",
                "Save the numbers without a thousands separator.",
            )
            text = text.str.replace(",", ".")
        return pd.to_numeric(text, errors="coerce").astype(np.float64)


def find_table(folder: Path, stem: str, suffixes: tuple[str, ...] = SUFFIXES) -> Path | None:
    names = {stem + suffix for suffix in suffixes}
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
    return found[0] if found else None


def read_table(path: Path, dialect: Dialect) -> Table:
    suffix, delimiter = path.suffix.lower(), None
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if suffix not in SUFFIXES:
        raise InputError(f"{path.name}: a table must be one of {', '.join(SUFFIXES)}")
    try:
        if suffix == ".parquet":
            frame = _from_arrow(pq.read_table(path, partitioning=None))
        elif suffix == ".jsonl":
            frame = _read_json_lines(path, dialect)
        elif suffix == ".xlsx":
            cells = pd.read_excel(
                path,
                dialect.sheet or 0,
                header=None,
                dtype=object,
                keep_default_na=False,
                na_values=[""],
            )
            frame = _under_header(cells, path)
        else:
            cells, delimiter = _read_delimited(path, dialect)
            frame = _under_header(cells, path)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{path.name} has another encoding: save it as UTF-8, or set encoding= (cp1252, utf-16)"
        ) from error
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"{path.name} cannot be read: {one_line(error)}") from error
    return _as_table(frame, path, dialect, delimiter)


def count_rows(path: Path) -> int:
    """The number of rows of a Parquet table, without reading them."""
    return sum(pq.read_metadata(part).num_rows for part in parquet_parts(path))


def stream_parquet(path: Path, dialect: Dialect, size: int) -> Iterator[Table]:
    """At least one table, of at most `size` rows each."""
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
            if not file.metadata.num_rows:
                yield _as_table(_from_arrow(file.read()), path, dialect)
            # A RangeIndex is stored as its ends, and not as a column.
            indices = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            ranges = [index for index in indices if isinstance(index, dict) and index["name"]]
            first = 0
            for batch in file.iter_batches(size):
                frame = _from_arrow(batch)
                for index in ranges:
                    rows = first + np.arange(len(frame))
                    frame[index["name"]] = index["start"] + index["step"] * rows
                yield _as_table(frame, path, dialect)
                first += len(frame)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path.name} cannot be read: {one_line(error)}") from error


def _from_arrow(rows: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    frame = rows.to_pandas(integer_object_nulls=True)
    return frame.reset_index(drop=frame.index.names == [None])


def _as_table(
    frame: pd.DataFrame, path: Path, dialect: Dialect, delimiter: str | None = None
) -> Table:
    frame.columns = [str(name).strip() for name in frame.columns]
    refuse(
        frame.columns[frame.columns.map(name_key).duplicated()], path.name, "columns share a name"
    )
    comma = dialect.decimal == "comma" or (dialect.decimal is None and delimiter == ";")
    return Table(frame.reset_index(drop=True), path.name, delimiter, comma)


def _read_json_lines(path: Path, dialect: Dialect) -> pd.DataFrame:
    with path.open(encoding=dialect.encoding) as lines:
        return pd.DataFrame([json.loads(line) for line in lines if line.strip()], dtype=object)


def _read_delimited(path: Path, dialect: Dialect) -> tuple[pd.DataFrame, str]:
    with path.open(encoding=dialect.encoding, newline="") as file:
        delimiter = dialect.delimiter or ("\t" if path.suffix.lower() == ".tsv" else None)
        if delimiter is None:
            with suppress(csv.Error):  # as for a single column
                delimiter = csv.Sniffer().sniff("".join(file.readlines(16_384)), ",;\t").delimiter
            file.seek(0)
        delimiter = delimiter or ","
        rows = list(csv.reader(file, delimiter=delimiter, strict=True))
    width = max(map(len, rows), default=0)
    cells = pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype="str")
    return cells.mask(cells.apply(lambda column: column.str.strip() == "")), delimiter


def _under_header(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows below the header. A row above it with one cell is a title."""
    cells = cells.dropna(how="all").dropna(how="all", axis=1)
    if cells.empty:
        raise InputError(f"{path.name} is empty")
    top = int(
        (cells.head(MAX_TITLE_ROWS + 1).notna().sum(axis=1) >= min(2, cells.shape[1])).argmax()
    )
    if top == 1 and cells.shape[1] == 2 and pd.isna(cells.iloc[0, 0]):
        top = 0  # one column beside an unnamed index
    header, rows = cells.iloc[top], cells.iloc[top + 1 :]
    nameless = rows.loc[:, header.isna()].drop(columns=cells.columns[0], errors="ignore")
    refuse(
        nameless.dropna(how="all").index + 1,
        path.name,
        "rows have more cells than the header has names",
        "Quote the texts that hold the delimiter, or set delimiter.",
    )
    names = [as_text(name) or "" for name in header.dropna()]
    if pd.to_numeric(pd.Series(names), errors="coerce").notna().all() and names != list(
        map(str, range(len(names)))
    ):
        raise InputError(
            f"{path.name}: the first row is all numbers. Add a header that names the columns."
        )
    return rows.loc[:, header.notna()].set_axis(names, axis=1)
