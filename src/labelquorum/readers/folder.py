"""A run's input as tables, whether they lie in files or came from Python."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.data.items import as_edges
from labelquorum.data.names import as_texts
from labelquorum.data.rules import Rule
from labelquorum.errors import InputError, refuse
from labelquorum.readers import exports
from labelquorum.readers.formats import FORMATS, find_items, find_table, is_parquet, is_table
from labelquorum.readers.images import find_images
from labelquorum.readers.options import SAMPLE_DATA, InputOptions
from labelquorum.readers.original import Original
from labelquorum.readers.tables import Dialect, Table, count_rows, read_table, stream_parquet
from labelquorum.storage.remote import local
from labelquorum.storage.runs import Runs, runs_at

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", None: None}
ROLE_OPTIONS = ("votes", "gold", "truth", "candidates")  # they name files or columns of the items


@dataclass
class Folder:
    """The parameter `data` (a folder of tables, one table or a folder of images), or `given`."""

    options: InputOptions
    fitting: bool = True  # a batch to score may be empty, and is not judged as a whole
    given: dict[str, Any] | None = None  # a table or a list of them by role, in place of files
    features: Any = None  # a matrix that is in memory already
    fitted_id: str | None = None  # the column of ids in a model's fit, which a batch may have too
    rules: list[Rule] | None = None  # in place of a file of rules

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
        self.export: exports.Export | None = None  # set on reading the items
        self.notes: list[str] = []  # sentences for the summary, on how the input was read

    def find(self, stem: str, suffixes: tuple[str, ...] | None = None) -> Path | None:
        if self.given or not self.path.is_dir():
            return None
        return find_table(self.path, stem, suffixes)

    def read(self, path: str | Path) -> Table:
        """Read a table other than the items, to which `sheet` does not apply."""
        table = read_table(local(path), replace(self.dialect, sheet=None))
        self.notes += table.notes
        return replace(exports.flattened(table), path=local(path))

    @cached_property
    def items(self) -> Table:
        """The table with a row per item."""
        if self.given:
            return self.given["items"]
        if self.is_sample:
            return Table(_digits().data, SAMPLE_DATA)
        if self.items_path:
            table = self._read_items(self.items_path)
        elif images := find_images(self.path):
            table = Table(pd.DataFrame({"id": images, "image": images}), self.path.name)
        else:
            raise InputError(f"{self.path} holds no images, and no items table ({FORMATS})")
        if self.fitting and not len(table):
            raise InputError(f"{table.name} has no rows")
        return table

    def _read_items(self, path: Path) -> Table:
        stored = read_table(path, self.dialect)
        self.notes += stored.notes
        table, options = exports.flattened(stored), self.options
        if table is not stored:
            self.items_path = None  # its rows are not the table's, so it cannot be handed back
        votes, gold, truth = (self._names(role, table) for role in ROLE_OPTIONS[:3])
        id_name = self._id_name(table)
        self.export = exports.split_export(table, id_name, options.text, votes, gold + truth)
        if self.export is None:
            return table
        table = self.export.items
        self.notes += table.notes
        if not options.text and not options.columns:
            text = exports.columns_like(table, *exports.TEXTS)
            self.options = options.model_copy(update={"text": text or None})
        return table

    def original(self) -> Original:
        """Return the user's own spreadsheet, to hand back with the labels."""
        rows = self.export.item_of_row if self.n_items and self.export else None
        return Original.of(self.items_path, self.dialect, rows)

    @property
    def id_name(self) -> str | None:
        """The items' column of ids. Without one, and in Python, the ids are row numbers."""
        return self._id_name(self.items)

    def _id_name(self, table: Table) -> str | None:
        if self.given:
            return None
        return self.options.id or table.find(self.fitted_id or "id") or table.find("id")

    @property
    def label_columns(self) -> list[str]:
        """The items' columns that hold ids, votes, gold or truth, and so describe no item."""
        return self.columns_of("id", *ROLE_OPTIONS)

    def columns_of(self, *roles: str) -> list[str]:
        """Return the items' columns that have any of these roles."""
        table = self._first_part if self._is_streamed else self.items
        names = ["id", self._id_name(table)] if "id" in roles else []
        names += [name for role in roles if role != "id" for name in self._names(role, table)]
        return [column for name in names if name and (column := table.find(name))]

    @cached_property
    def ids(self) -> pd.Series:
        return self._ids_of(self.items)

    def _ids_of(self, table: Table, first: int = 0) -> pd.Series:
        """Return the ids as they were given. Plain integers in a text file become integers."""
        name = self._id_name(table)
        if name is None:
            return pd.Series(np.arange(first, first + len(table)))
        ids = table[name]
        keys = ids if ids.dtype.kind in "iu" else as_texts(ids)
        refuse(np.flatnonzero(keys.isna()) + first + 1, table.name, "rows have no id")
        remedy = "If each row is one annotation, name the column of who made it annotator."
        refuse(keys[keys.duplicated()].unique(), table.name, "ids occur more than once", remedy)
        if pd.api.types.is_numeric_dtype(ids):
            return ids
        text = ids.astype("str")
        plain = not self._is_parquet and text.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
        return text.astype(np.int64) if plain else text

    @property
    def _is_parquet(self) -> bool:
        return bool(self.items_path and is_parquet(self.items_path))

    @property
    def _is_streamed(self) -> bool:
        """Whether the items are a batch in Parquet that nothing has had to read whole."""
        return self._is_parquet and not self.fitting and "items" not in vars(self)

    @cached_property
    def _first_part(self) -> Table:
        return next(self.parts(1))[0]

    def parts(self, size: int) -> Iterator[tuple[Table, pd.Series]]:
        """Yield the items and their ids, `size` rows at a time."""
        if self.items_path and self._is_streamed:
            for index, table in enumerate(stream_parquet(self.items_path, self.dialect, size)):
                yield table, self._ids_of(table, index * size)
            return
        for first in range(0, max(len(self.items), 1), size):
            rows = slice(first, first + size)
            frame = self.items.frame.iloc[rows].reset_index(drop=True)
            yield replace(self.items, frame=frame), self.ids.iloc[rows].reset_index(drop=True)

    @cached_property
    def n_items(self) -> int:
        if self.items_path and self._is_streamed and not self.options.votes:
            return count_rows(self.items_path)
        return len(self.items)

    def ready_made(self) -> Any:
        """Return the matrix of ready-made features, if any. A .npy file is mapped anew at each
        call, so that the rows that were read leave memory again."""
        path = self.features_path
        if self.features is not None or path is None:
            return self.features
        try:
            matrix = np.load(path, mmap_mode="c")
            if isinstance(matrix, np.lib.npyio.NpzFile):
                with matrix as archive:
                    is_dense = len(archive) == 1
                    matrix = archive[archive.files[0]] if is_dense else sp.load_npz(path).tocsr()
                self.features = matrix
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

    def edges(self) -> sp.csr_array | None:
        """Return the graph of the items, if there is a table of edges."""
        links = self.table("edges")
        if links is None:
            return None
        ends = [self.rows_of(links, column) for column in ("source", "target")]
        return as_edges(np.stack(ends, 1), len(self.items))

    def id_column(self, table: Table) -> str | None:
        """Return the column of another table that holds the items' ids."""
        return exports.task_column(table, self.id_name)

    def find_ids(self, ids: pd.Series) -> np.ndarray:
        """Return the row of the item with each id, or -1."""
        if ids.dtype.kind == self.ids.dtype.kind == "i":
            return pd.Index(self.ids).get_indexer(ids)
        return self._id_texts.get_indexer(as_texts(ids))

    @cached_property
    def _id_texts(self) -> pd.Index:
        return pd.Index(as_texts(self.ids))

    def rows_of(
        self, table: Table, column: str | None = None, needed: np.ndarray | bool = True
    ) -> np.ndarray:
        """Return the item of each row: by `column`, else by its id, else by its place.

        Rows outside the mask `needed` may name no item, and get -1.
        """
        column = column or self.id_column(table)
        if column is None:
            rows = table.positions(len(self.items))
            if rows is None:
                raise InputError(
                    f"{table.name} needs an id column, or else a row per item: it has "
                    f"{len(table):,} rows for {len(self.items):,} items"
                )
            return rows
        rows = self.find_ids(table[column])
        unknown = as_texts(table[column][(rows < 0) & needed]).fillna("").unique()
        refuse(unknown, table.name, f"{column} values are no item's id")
        return rows

    def table(self, role: str) -> Table | None:
        """Return the table of a role that has at most one."""
        return next(iter(self.tables(role)), None)

    def tables(self, role: str) -> list[Table]:
        """Return the tables of `role`: those that its parameter names, or else the folder's."""
        if self.given and role in self.given:
            given = self.given[role]
            return given if isinstance(given, list) else [given]
        own, is_set = self.find(role), role in ROLE_OPTIONS and getattr(self.options, role)
        names = self._names(role, self.items) if is_set else []
        names = [name for name in names if role != "gold" or name not in self.gold_outs]
        if not names:
            return [self.read(own)] if own else self._implied_tables(role)
        files = [name for name in names if name not in self.items and _is_file(name)]
        if own and own.resolve() not in [Path(name).resolve() for name in files]:
            self.notes.append(f"{own.name} was not read, because {role} names other labels.")
        columns = [name for name in names if name not in files]
        return [*self._column_tables(role, columns), *map(self.read, files)]

    @cached_property
    def gold_outs(self) -> dict[str, Runs]:
        """The out folders that the parameter `gold` names."""
        names = self._names("gold", self.items) if self.options.gold else []
        others = [name for name in names if name not in self.items and not is_table(name)]
        return {name: runs for name in others if (runs := runs_at(name))}

    def _implied_tables(self, role: str) -> list[Table]:
        if role == "truth" and self.is_sample:
            return [Table(_digits().target.to_frame("label"), SAMPLE_DATA)]
        return [self.export.votes] if role == "votes" and self.n_items and self.export else []

    def _column_tables(self, role: str, names: list[str]) -> list[Table]:
        """Return columns of the items as tables: one for all votes, or one a column."""
        if role == "votes" and self.export and names:
            return [self.export.votes]
        columns, name = [self.items[name] for name in names], self.items.name
        if role == "votes" and columns:
            return [exports.NamedVotes(pd.concat(columns, axis=1), name)]
        return [Table(cells.to_frame("label"), f"{name} ({cells.name})") for cells in columns]

    def _names(self, role: str, items: Table) -> list[str]:
        """Return the files and columns that the parameter `role` names. A plus or a comma joins
        several, unless it is part of a column's or a file's own name."""
        given, names = getattr(self.options, role) or [], []
        for entry in [given] if isinstance(given, str) else given:
            parts = [part.strip() for part in re.split("[+,]", entry)]
            are_whole = all(part in items or is_table(part) for part in parts[:-1])
            is_folder = os.path.isdir(entry)  # noqa: PTH112, as Path raises for a long name
            is_one = entry in items or is_folder or (is_table(entry) and not are_whole)
            names += [entry] if is_one else parts
        return list(dict.fromkeys(names))


def _is_file(name: str) -> bool:
    return is_table(name) or is_parquet(local(name))


def _digits() -> Any:
    from sklearn.datasets import load_digits

    return load_digits(as_frame=True)
