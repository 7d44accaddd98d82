"""The catalog's own dataset types."""

import base64
import itertools
import json
import pkgutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from kedro.io import AbstractVersionedDataset, Version
from kedro.io.core import VersionNotFoundError
from kedro_datasets._typing import ImagePreview, TablePreview
from kedro_datasets.pandas import ParquetDataset

from labelquorum.data.reviews import SUGGESTIONS
from labelquorum.errors import InputError
from labelquorum.model import Model
from labelquorum.reporting.spreadsheet import csv_file, restored
from labelquorum.storage.parts import Parts
from labelquorum.storage.records import load_record, save_record

PREVIEW_COLUMNS, PREVIEW_CELL = 3, 14
TEXT_COLUMNS = (
    "id",
    "source",
    "label",
    "title",
    "vote",
    *SUGGESTIONS,
    "majority_vote",
    "text",
    "place",
    "words",
    "typical_ids",
)


class FilesDataset(AbstractVersionedDataset):
    """A folder, as a mapping from file names to bytes."""

    def __init__(self, *, filepath: str, version: Version | None = None, metadata: Any = None):
        super().__init__(PurePosixPath(filepath), version)
        self.metadata = metadata

    def load(self) -> Any:
        return {path.name: path.read_bytes() for path in Path(self._get_load_path()).iterdir()}

    def save(self, data: Any) -> None:
        folder = Path(self._get_save_path())
        folder.mkdir(parents=True)
        for name, content in data.items():
            (folder / name).write_bytes(content)

    def _exists(self) -> bool:
        try:
            return Path(self._get_load_path()).exists()
        except VersionNotFoundError:
            return False

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._filepath, "version": self._version}


class BytesDataset(FilesDataset):
    """One file's bytes."""

    def load(self) -> bytes:
        return Path(self._get_load_path()).read_bytes()

    def save(self, data: bytes) -> None:
        path = Path(self._get_save_path())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


class PngDataset(BytesDataset):
    """A picture's bytes."""

    def preview(self) -> ImagePreview:
        return ImagePreview(base64.b64encode(self.load()).decode())


class RecordDataset(FilesDataset):
    """A dataclass, as a folder of JSON and safetensors. `record` is its import path."""

    def __init__(
        self, *, filepath: str, record: str, version: Version | None = None, metadata: Any = None
    ):
        super().__init__(filepath=filepath, version=version, metadata=metadata)
        self._record = record

    def load(self) -> Any:
        kind, folder = pkgutil.resolve_name(self._record), Path(self._get_load_path())
        try:
            return load_record(kind, folder)
        except ValueError as error:
            raise InputError(
                f"{folder} is damaged, or from another version of LabelQuorum: "
                "run the whole pipeline once"
            ) from error

    def save(self, data: Any) -> None:
        # The other records can be large, and a run hashes them itself before it reuses them.
        save_record(data, Path(self._get_save_path()), checksum=isinstance(data, Model))


class PartsDataset(FilesDataset):
    """A Parquet file, written from one table after another."""

    def load(self) -> Parts:
        return Parts(Path(self._get_load_path()))

    def save(self, data: Iterable[pd.DataFrame]) -> None:
        tables = (pa.Table.from_pandas(part, preserve_index=False) for part in data)
        first = next(tables)
        path = Path(self._get_save_path())
        path.parent.mkdir(parents=True)
        with pq.ParquetWriter(path, first.schema, use_dictionary=["label"]) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)


class SpreadsheetSafeCSVDataset(BytesDataset):
    """A CSV file that people open."""

    def load(self) -> Any:
        path = self._get_load_path()
        texts = dict.fromkeys(TEXT_COLUMNS, "str")
        types = texts | {"coverage": "float", "items": "int"}  # which an empty table cannot show
        return restored(pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""]))

    def save(self, data: Any) -> None:
        super().save(csv_file(data))

    def preview(self, nrows: int = 10) -> TablePreview:
        return _preview(self.load().head(nrows))


class TableDataset(ParquetDataset):
    """Parquet, with a preview that reads only its first rows and can show any cell."""

    def preview(self, nrows: int = 10) -> TablePreview:
        with pq.ParquetFile(self._get_load_path()) as file:
            return _preview(
                next(file.iter_batches(nrows), file.schema_arrow.empty_table()).to_pandas()
            )


def _preview(table: pd.DataFrame) -> TablePreview:
    """Cut a table to what fits in Kedro-Viz's panel."""

    def shown(cell: Any) -> Any:
        if isinstance(cell, float):
            return round(cell, 3)
        return str(cell) if len(str(cell)) <= PREVIEW_CELL else f"{str(cell)[: PREVIEW_CELL - 1]}…"

    cut = table.iloc[:, :PREVIEW_COLUMNS].map(shown).rename(columns=shown)
    if table.shape[1] > PREVIEW_COLUMNS:
        cut[f"+{table.shape[1] - PREVIEW_COLUMNS:,}"] = "…"
    return TablePreview(
        {
            "index": [*range(len(cut))],
            "columns": [*cut],
            "data": json.loads(cut.to_json(orient="values")),
        }
    )
