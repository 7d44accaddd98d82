"""Reads a Parquet file, or a folder of Parquet parts, whole or a batch at a time."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from labelquorum.errors import InputError, refuse
from labelquorum.readers.formats import parquet_parts

NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # the folder of the rows whose value is missing


def read_parquet(path: Path) -> pd.DataFrame:
    """Return all rows of all parts."""
    return _joined(list(_batches(path, None)))


def parquet_batches(path: Path, size: int) -> Iterator[pd.DataFrame]:
    """Yield at least one frame. Each has `size` rows, but for the last."""
    waiting: list[pd.DataFrame] = []
    count = 0
    for frame in _batches(path, size):
        if count == size and len(frame):
            yield _joined(waiting)
            waiting, count = [], 0
        waiting.append(frame)
        count += len(frame)
        if count > size:
            rows = _joined(waiting)
            yield rows.iloc[:size]
            waiting, count = [rows.iloc[size:]], count - size
    yield _joined(waiting)


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


def _batches(path: Path, size: int | None) -> Iterator[pd.DataFrame]:
    """Return the rows of each part in turn, with a column for each folder such as `year=2026`."""
    parts = parquet_parts(path)
    if not parts:
        raise InputError(f"{path} holds no Parquet files")
    columns = None
    for part in parts:
        folders = [name.partition("=") for name in part.relative_to(path).parts[:-1]]
        partition = {
            key: None if text == NO_PARTITION else unquote(text) for key, _, text in folders
        }
        for frame in _batches_of_part(part, size):
            frame = frame.assign(**{key: partition[key] for key in partition if key not in frame})
            columns = columns or set(frame.columns)
            refuse(
                sorted(columns.symmetric_difference(frame.columns), key=str),
                path.name,
                f"{parts[0].name} and {part.name} are not parts of one table: their columns differ",
                "In a folder of several tables, call the items' table items.parquet.",
            )
            yield frame


def _batches_of_part(part: Path, size: int | None) -> Iterator[pd.DataFrame]:
    with pq.ParquetFile(part, pre_buffer=False, buffer_size=2**16) as file:
        # A RangeIndex is stored as its ends, and not as a column.
        indices = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        ranges = [index for index in indices if isinstance(index, dict) and index["name"]]
        first = 0
        for batch in file.iter_batches(size) if size and file.metadata.num_rows else [file.read()]:
            frame = batch.to_pandas(integer_object_nulls=True)
            frame = frame.reset_index(drop=frame.index.names == [None])
            for index in ranges:
                rows = first + np.arange(len(frame))
                frame[index["name"]] = index["start"] + index["step"] * rows
            first += len(frame)
            yield frame
