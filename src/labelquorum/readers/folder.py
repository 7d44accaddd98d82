"""Finds the tables of a run's input, and joins them to the items by id."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import scipy.sparse as sp

from labelquorum.data.names import as_texts
from labelquorum.errors import InputError, refuse
from labelquorum.readers.formats import FORMATS, find_items, find_table, is_parquet, is_table
from labelquorum.readers.images import find_images
from labelquorum.readers.options import SAMPLE_DATA, InputOptions
from labelquorum.readers.original import Original
from labelquorum.readers.tables import Dialect, Table, read_table, stream_parquet
from labelquorum.storage.remote import local

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", None: None}


@dataclass
class Folder:
    """`data`: a folder of tables, a single table, or a folder of images."""

    options: InputOptions
    fitting: bool = True  # a batch to score may be empty, and is not judged as a whole
    given: dict[str, Table] | None = None  # by role, where the input is not in files
    features: Any = None  # a matrix that is in memory already

    def __post_init__(self) -> None:
        options = self.options
        self.path = Path() if self.given else local(options.data)
        self.is_sample = options.data == SAMPLE_DATA and not self.given
        if not self.is_sample and not self.path.exists():
            raise InputError(f"data: {self.path} does not exist")
        self.dialect = Dialect(
            options.encoding, DELIMITERS[options.delimiter], options.decimal, options.sheet
        )
        self.items_path = None if self.given else find_items(self.path)
        self.features_path = (
            local(options.features) if options.features else self.find("features", (".npy", ".npz"))
        )
        self.notes: list[str] = []  # sentences for the summary, on how the input was read

    def read(self, path: str | Path) -> Table:
        """A table other than the items, to which `sheet` does not apply."""
        table = read_table(local(path), replace(self.dialect, sheet=None))
        self.notes += table.notes
        return table

    def find(self, stem: str, suffixes: tuple[str, ...] | None = None) -> Path | None:
        if self.given or not self.path.is_dir():
            return None
        return find_table(self.path, stem, suffixes)

    def original(self) -> Original:
        """Return the user's own spreadsheet, to hand back with the labels."""
        return Original.of(self.items_path, self.dialect)

    @property
    def id_name(self) -> str | None:
        """The items' column of ids, if they have one."""
        return self.options.id or self.items.find("id")

    @property
    def label_columns(self) -> list[str]:
        """The items' columns that hold ids, votes, gold or truth, and so describe no item."""
        options = self.options
        names = ["id", options.id, options.gold, options.truth, *(options.votes or [])]
        return [name for name in names if name]

    @cached_property
    def items(self) -> Table:
        if self.given:
            return self.given["items"]
        if self.is_sample:
            return Table(_digits().data, SAMPLE_DATA)
        if self.items_path:
            table = read_table(self.items_path, self.dialect)
            self.notes += table.notes
        elif images := find_images(self.path):
            table = Table(pd.DataFrame({"id": images, "image": images}), self.path.name)
        else:
            raise InputError(f"{self.path} holds no images, and no items table ({FORMATS})")
        if self.fitting and not len(table):
            raise InputError(f"{table.name} has no rows")
        return table

    @cached_property
    def ids(self) -> pd.Series:
        return self._ids_of(self.items)

    def _ids_of(self, table: Table, first: int = 0) -> pd.Series:
        """As given. Outside Parquet, plain integers, which write back the same, become so."""
        if self.options.id is None and "id" not in table:
            return pd.Series(np.arange(first, first + len(table)))
        ids = table[self.options.id or "id"]
        keys = ids if ids.dtype.kind in "iu" else as_texts(ids)
        refuse(np.flatnonzero(keys.isna()) + first + 1, table.name, "rows have no id")
        refuse(keys[keys.duplicated()].unique(), table.name, "ids occur more than once")
        if pd.api.types.is_numeric_dtype(ids):
            return ids
        text = ids.astype("str")
        plain = not self._is_parquet and text.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
        return text.astype(np.int64) if plain else text

    @property
    def _is_parquet(self) -> bool:
        return bool(self.items_path and is_parquet(self.items_path))

    def parts(self, size: int) -> Iterator[tuple[Table, pd.Series]]:
        """The items and their ids, `size` rows at a time. Only Parquet is never read whole."""
        if self.items_path and self._is_parquet:
            for index, table in enumerate(stream_parquet(self.items_path, self.dialect, size)):
                yield table, self._ids_of(table, index * size)
            return
        for first in range(0, max(len(self.items), 1), size):
            frame, ids = (
                rows.iloc[first : first + size].reset_index(drop=True)
                for rows in (self.items.frame, self.ids)
            )
            yield replace(self.items, frame=frame), ids

    @cached_property
    def n_items(self) -> int:
        if self._is_parquet and "items" not in vars(self):
            return pq.read_metadata(self.items_path).num_rows
        return len(self.items)

    def ready_made(self) -> Any:
        """The matrix of the features file, if any. A .npy file is mapped anew at each call, so that
        the rows that were read leave memory again."""
        if self.features is not None or not (path := self.features_path):
            return self.features
        try:
            matrix = np.load(path, mmap_mode="c")
            if isinstance(matrix, np.lib.npyio.NpzFile):
                with matrix as archive:
                    whole = (
                        archive[archive.files[0]]
                        if len(archive) == 1
                        else sp.load_npz(path).tocsr()
                    )
                matrix = self.features = whole
        except Exception as error:  # NumPy, SciPy and zipfile each have their own
            reason = (
                "is not one array of numbers in .npy or .npz" if path.exists() else "does not exist"
            )
            raise InputError(f"features: {path} {reason}") from error
        if matrix.ndim == 2 and matrix.shape[0] != self.n_items:
            raise InputError(
                f"{path.name} has {matrix.shape[0]} rows, but there are {self.n_items} items"
            )
        return matrix

    @cached_property
    def _keys(self) -> pd.Index:
        return pd.Index(as_texts(self.ids))

    def rows_of(self, table: Table, column: str | None = None) -> np.ndarray:
        """The item that each row of `table` speaks of: by `column`, else its id, else its place."""
        column = column or self.id_column(table)
        if column is None:
            if len(table) != len(self.items):
                raise InputError(f"{table.name} needs an id column, or else a row per item")
            return np.arange(len(table))
        keys = as_texts(table[column])
        rows = self._keys.get_indexer(keys)
        refuse(keys[rows < 0].fillna("").unique(), table.name, f"{column} values are no item's id")
        return rows

    def id_column(self, table: Table) -> str | None:
        return next(filter(None, map(table.find, [self.options.id or "id", "id", "task"])), None)

    def table(self, role: str, given: list[str] | str | None = None) -> Table | None:
        """The table for `role`: the `given` file or columns of the items, else the folder's."""
        if self.given and role in self.given:
            return self.given[role]
        if self.is_sample and role == "truth" and not given:
            return Table(_digits().target.to_frame("label"), SAMPLE_DATA)
        if not given:
            return self.read(path) if (path := self.find(role)) else None
        names = [given] if isinstance(given, str) else given
        if is_table(file := "+".join(names)):
            return self.read(file)
        frame = pd.concat([self.items[name] for name in names], axis=1)
        return replace(
            self.items, frame=frame if role == "votes" else frame.set_axis(["label"], axis=1)
        )

    def labels(self, role: str, given: str | None) -> pd.DataFrame | None:
        """The filled rows of `gold` or `truth`, with the columns item, label and use."""
        if (table := self.table(role, given)) is None:
            return None
        labels = self.labelled_rows(table)
        twice = (
            labels.assign(label=labels.label.str.casefold()).drop_duplicates(["item", "label"]).item
        )
        refuse(
            self.ids.iloc[twice[twice.duplicated()]], table.name, "ids have two different labels"
        )
        return labels.drop_duplicates("item")

    def labelled_rows(self, table: Table) -> pd.DataFrame:
        use = as_texts(table["use"]).str.lower().fillna("train") if "use" in table else "train"
        rows = pd.DataFrame(
            {"item": self.rows_of(table), "label": as_texts(table["label"]), "use": use}
        ).dropna()
        refuse(set(rows.use) - {"train", "calibrate"}, table.name, "use must be train or calibrate")
        return rows


def _digits() -> Any:
    from sklearn.datasets import load_digits

    return load_digits(as_frame=True)
