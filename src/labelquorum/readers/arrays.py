"""Turns the arguments of a Python call into the tables that files would have given.

Nothing is checked here that the readers check: this only finds the rows and the columns.
"""

import io
from collections.abc import Mapping
from os import PathLike
from pathlib import PurePath
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import PIL.Image
import pyarrow as pa
import scipy.sparse as sp
from pandas.api.types import is_list_like

from labelquorum.data.candidates import FORMS
from labelquorum.data.names import as_text, as_texts, name_key
from labelquorum.errors import InputError, refuse
from labelquorum.readers import exports, images
from labelquorum.readers.folder import Folder
from labelquorum.readers.options import InputOptions
from labelquorum.readers.tables import Table
from labelquorum.uncertainty.credal import Credal


def as_pandas(value: Any) -> Any:
    """Return a Polars or Arrow frame or column as pandas, and anything else as it is."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value
    if isinstance(value, pa.Array):
        value = pa.chunked_array([value])
    wrapped = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, nw.DataFrame | nw.Series):
        return value
    return wrapped.to_arrow().to_pandas(integer_object_nulls=True)


def _own_index(value: Any) -> pd.Index | None:
    """Return the index that pandas input has. Other input has only its order."""
    return value.index if isinstance(value, pd.DataFrame | pd.Series) else None


def as_table(frame: pd.DataFrame, name: str) -> Table:
    columns = pd.Index([str(column).strip() for column in frame.columns])
    refuse(columns[columns.map(name_key).duplicated()], name, "columns share a name")
    return Table(frame.set_axis(columns, axis=1).reset_index(drop=True), name)


def items_frame(X: Any, kind: str | None = None, names: Any = None) -> pd.DataFrame | None:
    """Return a table, texts or images as a frame, and None for a matrix of features.

    `kind` is that of the fitted items, which settles what a column of strings is. `names` are the
    columns of a fitted table, which a matrix of that width takes.
    """
    X = as_pandas(X)
    if isinstance(X, pd.DataFrame):
        is_sparse = X.shape[1] and all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes)
        return None if is_sparse else _with_known_names(X, kind)
    if names is not None and not sp.issparse(X) and np.shape(X)[1:] == names.shape:
        return pd.DataFrame(X, columns=names).infer_objects()
    is_matrix = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OU"
    if is_matrix and any(isinstance(cell, str) for cell in X[:100].flat):
        return _with_known_names(pd.DataFrame(X).infer_objects(), kind)
    if isinstance(X, np.ndarray) and X.ndim > 2 and X.dtype == np.uint8:
        X = list(X)
    if not isinstance(X, list | tuple | pd.Series | pd.Index | np.ndarray):
        return None
    if getattr(X, "ndim", 1) != 1:
        return None
    cells = pd.Series(list(X), dtype=object)
    filled = cells.dropna()
    if kind != "texts" and len(filled) and (kind == "images" or all(map(_is_image, filled))):
        return pd.DataFrame({"image": cells.map(_stored_image)})
    has_texts = any(isinstance(cell, str) for cell in filled)
    if has_texts or (kind == "texts" and not len(filled)):
        return pd.DataFrame({"text": cells.astype("str")})
    return None


def _with_known_names(frame: pd.DataFrame, kind: str | None) -> pd.DataFrame:
    """Name a lone column of images `image`, as the readers expect, and store its pictures."""
    if frame.shape[1] == 1 and frame.dtypes.iloc[0].kind == "O" and "text" not in frame:
        column = items_frame(frame.iloc[:, 0], kind)
        if column is not None and (kind == "texts" or "image" in column):
            return column
    return frame.assign(image=frame["image"].map(_stored_image)) if "image" in frame else frame


def _is_image(cell: Any) -> bool:
    if isinstance(cell, str):
        return PurePath(cell).suffix.lower() in images.SUFFIXES
    if isinstance(cell, np.ndarray):
        return cell.ndim > 1
    return isinstance(cell, bytes | PathLike | PIL.Image.Image)


def _stored_image(cell: Any) -> Any:
    """Return a picture in memory as the bytes of a file, and a path as text."""
    if isinstance(cell, np.ndarray):
        if cell.dtype != np.uint8 or cell.shape[2:] not in ((), (1,), (3,), (4,)):
            raise InputError(f"X: an image is (H, W, 3) uint8, not {cell.shape} {cell.dtype}")
        cell = PIL.Image.fromarray(cell[..., 0] if cell.shape[2:] == (1,) else cell)
    if not isinstance(cell, PIL.Image.Image):
        return str(cell) if isinstance(cell, PathLike) else cell
    picture = cell if cell.mode in ("L", "LA", "P", "I;16", "RGB", "RGBA") else cell.convert("RGB")
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1, exif=cell.getexif())
    return file.getvalue()


class Arguments:
    """Gathers the tables of a call. Each has a row per item, or else row numbers as its ids."""

    def __init__(self, X: Any, frame: pd.DataFrame, features: Any, edges: Any = None) -> None:
        """`frame` and `features` are what became of `X`, which gives only its index here."""
        self.items, self.features = as_table(frame, "X"), features
        self.index = _own_index(X)
        self.aligned_to = self.index  # or else the first index among the labels
        self.tables: dict[str, Any] = {"items": self.items}
        if edges is not None:
            self.tables["edges"] = self._edges(edges)

    def add_labels(
        self, classes: list[Any] | None, y: Any = None, gold: Any = None, candidates: Any = None
    ) -> None:
        """Lay the labels beside the items. `classes` are those that are known beforehand."""
        if y is not None:
            self.tables["votes"] = self._votes(y, "y", 0 in (classes or []))
        if gold is not None:
            self.tables["gold"] = self._gold(gold)
        if candidates is not None:
            self.tables["candidates"] = self._candidates(candidates, classes)

    def add_descriptions(self, classes: Mapping[Any, str]) -> None:
        columns = {"name": list(map(as_text, classes)), "description": list(classes.values())}
        self.tables["classes"] = Table(pd.DataFrame(columns), "classes")

    def folder(self, options: InputOptions, fitting: bool = True) -> Folder:
        return Folder(options, fitting, self.tables, self.features)

    def ids(self, rows: Any, column: str = "id") -> np.ndarray:
        """Return what names these rows of X: its `column`, else its index, else their numbers."""
        if column in self.items:
            return self.items[column].to_numpy()[rows]
        return np.asarray(range(len(self.items)) if self.index is None else self.index)[rows]

    def _votes(self, y: Any, name: str, zero_is_a_class: bool = False) -> Table:
        """Lay out (N,) labels, an (N, M) matrix, or a frame that names each row's item."""
        if sp.issparse(y):
            return self._sparse_votes(y, name, zero_is_a_class)
        if isinstance(y, Mapping):  # labels by row, or else columns by name
            y = pd.DataFrame(y) if any(map(is_list_like, y.values())) else pd.Series(y)
        if not is_list_like(y) and not hasattr(y, "__array__"):
            raise InputError(f"{name} must hold labels, such as a column of X, and is {y!r}")
        given = as_pandas(y)
        is_framed = isinstance(given, list | pd.Series | pd.DataFrame)
        frame = pd.DataFrame(given if is_framed else np.asarray(given), copy=False)
        table = as_table(frame, name)
        if frame.shape[1] == 1:
            table = exports.NamedVotes(table.frame, name)
        task = exports.task_column(table)
        if task:
            rows = self._rows_named(table, task)
            return Table(table.frame.drop(columns=task).assign(id=rows), name)
        return self._by_item(table, _own_index(y))

    def _gold(self, gold: Any, name: str = "gold") -> list[Table]:
        """Lay out (N,) labels, a frame with a `label`, a frame of columns, or a list of those."""
        is_list = isinstance(gold, list | tuple) and len(gold) > 0
        if is_list and all(np.ndim(part) and len(part) > 1 for part in gold[:3]):
            return [
                table
                for number, part in enumerate(gold)
                for table in self._gold(part, f"{name}[{number}]")
            ]
        table = self._votes(gold, name)
        ids = [] if isinstance(table, exports.NamedVotes) else ["id"]
        columns = [column for column in table.frame if column not in ids]
        if "label" in table and ("id" in table or "use" in table):
            return [table]
        return [
            Table(
                table.frame.filter(ids).assign(label=table.frame[column]),
                name if len(columns) == 1 else f"{name}[{column!r}]",
            )
            for column in columns
        ]

    def _candidates(self, candidates: Any, classes: list[Any] | None) -> Table:
        """Lay out candidates in any accepted form. A matrix has a column for each of `classes`."""
        given = as_pandas(candidates)
        if isinstance(given, pd.DataFrame) and {"id", "label"} <= set(given.columns):
            rows = self._votes(given, "candidates").frame
        elif isinstance(given, Credal):
            form = next(form for form in FORMS.values() if isinstance(given, form.credal))
            rows = self._cells(dict(zip(form.columns, vars(given).values(), strict=True)), classes)
        elif getattr(given, "ndim", 1) == 2:
            matrix = given.toarray() if sp.issparse(given) else given
            rows = self._cells({"possibility": matrix}, classes, _own_index(candidates))
            rows = rows[rows.possibility.groupby(rows["id"]).transform("any")]
        else:
            ids = self._places(len(given), _own_index(candidates), "candidates")
            labels = pd.Series(list(given), dtype=object)
            rows = pd.DataFrame({"id": ids, "label": labels}).explode("label")
        return as_table(rows if "use" in rows else rows.assign(use="train"), "candidates")

    def _edges(self, edges: Any) -> Table:
        pairs = np.transpose(edges.nonzero()) if sp.issparse(edges) else np.asarray(edges)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
            raise InputError(
                f"edges must be sparse, or (E, 2) integers, not {pairs.dtype} {pairs.shape}"
            )
        return Table(pd.DataFrame(pairs, columns=["source", "target"]), "edges")

    def _sparse_votes(self, y: Any, name: str, zero_is_a_class: bool) -> Table:
        """A cell that is not stored casts no vote. But a matrix that stores -1 was made from a
        dense one, in which that cell was a vote for class 0."""
        cells = sp.coo_array(y)
        self._places(cells.shape[0], None, name)
        if (zero_is_a_class or (cells.data == -1).any()) and cells.data.all():
            return self._votes(cells.toarray(), name)
        frame = pd.DataFrame({"id": cells.row, "source": cells.col, "label": cells.data})
        return Table(frame, name)

    def _cells(
        self, matrices: dict[str, Any], classes: list[Any] | None, index: pd.Index | None = None
    ) -> pd.DataFrame:
        """Return (N, C) matrices as a row per cell."""
        first = next(iter(matrices.values()))
        n_rows, width = first.shape
        labels = list(getattr(first, "columns", classes or range(width)))
        if len(labels) != width:
            raise InputError(f"candidates has {width} columns for {len(labels)} classes")
        ids = self._places(n_rows, index, "candidates").repeat(width)
        cells = {name: np.asarray(matrix, np.float32).ravel() for name, matrix in matrices.items()}
        return pd.DataFrame({"id": ids, "label": labels * n_rows} | cells)

    def _by_item(self, table: Table, index: pd.Index | None) -> Table:
        rows = self._places(len(table), index, table.name)
        in_order = np.array_equal(rows, np.arange(len(self.items)))
        return table if in_order else Table(table.frame.assign(id=rows), table.name)

    def _places(self, n_rows: int, index: pd.Index | None, name: str) -> np.ndarray:
        """Return the row of X for each row of an argument: by index if both have one."""
        n_items = len(self.items)
        if index is not None and self.aligned_to is None and n_rows == n_items:
            self.aligned_to = index
        if index is None or (self.aligned_to is not None and index.equals(self.aligned_to)):
            if n_rows != n_items:
                raise InputError(f"{name}: there are {n_rows} rows of labels for {n_items} samples")
            return np.arange(n_rows)
        remedy = f"To join {name} by position instead, pass it as an array."
        keys = pd.RangeIndex(n_items) if self.aligned_to is None else self.aligned_to
        if index.equals(pd.RangeIndex(n_items)) and not index.isin(keys).all():
            return np.arange(n_items)  # pandas numbered these rows, and they name none of X's
        refuse(keys[keys.duplicated()], name, "X has another index, which repeats values", remedy)
        rows = keys.get_indexer(index)
        refuse(index[rows < 0], name, "values of its index are not in that of X", remedy)
        return rows

    def _rows_named(self, table: Table, task: str) -> np.ndarray:
        """Return the rows of X that a column names."""
        texts = pd.Index(as_texts(pd.Series(self.ids(slice(None), task))))
        refuse(texts[texts.duplicated()], "X", "values occur more than once in the index")
        rows = texts.get_indexer(as_texts(table[task]))
        refuse(table[task][rows < 0].unique(), table.name, "tasks are no row of X")
        return rows
