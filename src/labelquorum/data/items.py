"""The things to label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.errors import InputError, refuse

type Matrix = np.ndarray | sp.csr_array
Image = bytes | str  # a file's content, or its absolute path
type Roles = dict[str, list[str]]

WIDE = 32  # from this many columns on, direction says more than length
BOOLEANS = dict.fromkeys(["true", "yes", "t", "y", "1"], "true")
BOOLEANS |= dict.fromkeys(["false", "no", "f", "n", "0"], "false")
STORED_COLUMN = "column:"  # keeps the user's column names apart from ours


@dataclass(frozen=True)
class Items:
    """The things to label, each described by a text, an image, a vector or a row of a table.

    `columns` names the columns that they were read from, by role:

    - "text" gave the texts. They are "found text" too if the user did not name them.
    - "columns" (numbers alone, with no gaps) or "list" (embeddings) gave the vectors.
    - "numbers", "categories", "codes", "booleans", "dates", "day-first dates" and "month-first
      dates" are in `table`. Those "only for rules" are no features. A batch may lack the
      "optional" ones.
    - "id" gave the ids, and those "left out" are not read.
    """

    held_out: np.ndarray  # (N,) bool: gets a label, but nothing is fitted on it
    texts: list[str] | None = None
    images: list[Image] | None = None
    vectors: Matrix | None = None  # (N, D) float32; used instead of an encoder
    edges: sp.csr_array | None = None  # (N, N) symmetric, with no loops
    columns: Roles = field(default_factory=dict)
    given_ids: pd.Series | None = None
    table: pd.DataFrame | None = None  # float, category and datetime columns, which may have gaps

    @property
    def ids(self) -> pd.Series:
        """The ids as they were given, or else the row numbers."""
        return pd.Series(np.arange(len(self))) if self.given_ids is None else self.given_ids

    @property
    def has_attributes(self) -> bool:
        """Whether anything but edges describes the items."""
        parts = (self.texts, self.images, self.vectors)
        return any(part is not None for part in parts) or bool(self.feature_columns)

    @property
    def feature_columns(self) -> list[str]:
        """The columns of `table` that may be features."""
        names = [] if self.table is None else self.table.columns
        return [name for name in names if name not in self.columns.get("only for rules", [])]

    def __len__(self) -> int:
        return len(self.held_out)

    @property
    def kind(self) -> str:
        if self.edges is not None:
            return "graph"
        return "texts" if self.texts is not None else "vectors" if self.images is None else "images"

    def take(self, rows: np.ndarray) -> "Items":
        """Return some of the items, without their edges."""
        parts = (self.held_out, self.texts, self.images, self.vectors)
        table = None if self.table is None else self.table.iloc[rows].reset_index(drop=True)
        held_out, texts, images, vectors = (picked(part, rows) for part in parts)
        return Items(held_out, texts, images, vectors, columns=self.columns, table=table)

    def as_table(self) -> pd.DataFrame:
        """Return all that is not among the `Attributes`, to be stored."""
        parts = {
            "id": self.ids,
            "held_out": self.held_out,
            "text": self.texts,
            "image": self.images,
        }
        stored = pd.DataFrame({name: part for name, part in parts.items() if part is not None})
        return stored if self.table is None else stored.join(self.table.add_prefix(STORED_COLUMN))

    @property
    def visible(self) -> np.ndarray:
        """The rows that encoders and sources may learn from. A graph keeps its held-out nodes."""
        return np.flatnonzero(~self.held_out) if self.edges is None else np.arange(len(self))


@dataclass(frozen=True)
class Attributes:
    """The parts of the items that do not fit in a table."""

    vectors: Matrix | None
    edges: sp.csr_array | None
    columns: Roles = field(default_factory=dict)

    def with_table(self, table: pd.DataFrame) -> Items:
        """Return the items again, from what `Items.as_table` gave."""
        texts, images = (
            table[name].tolist() if name in table else None for name in ("text", "image")
        )
        typed = table.filter(regex=f"^{STORED_COLUMN}")
        typed = typed.rename(columns=lambda name: name.removeprefix(STORED_COLUMN))
        return Items(
            table["held_out"].to_numpy(),
            texts,
            images,
            self.vectors,
            self.edges,
            self.columns,
            table["id"],
            typed if len(typed.columns) else None,
        )


def picked(values: Any, rows: np.ndarray) -> Any:
    """Return those rows of a list or a matrix, or None for None."""
    if isinstance(values, list):
        return [values[row] for row in rows]
    return None if values is None else values[rows]


def as_vectors(matrix: Any, where: str, ids: Sequence[object]) -> Matrix:
    """Return `matrix` as float32, after checking that it has a finite row per id."""
    if matrix.ndim != 2 or matrix.shape[1] == 0 or matrix.dtype.kind not in "biuf":
        raise InputError(f"{where}: need a 2-D array of numbers, not {matrix.dtype} {matrix.shape}")
    if matrix.shape[0] != len(ids):
        raise InputError(f"{where} has {matrix.shape[0]} rows, but there are {len(ids)} items")
    with np.errstate(over="ignore", invalid="ignore"):
        if sp.issparse(matrix):
            vectors = sp.csr_array(matrix, dtype=np.float32)
            bad = np.unique(vectors.tocoo().row[~np.isfinite(vectors.data)])
        else:
            vectors = np.ascontiguousarray(matrix, dtype=np.float32)
            bad = np.flatnonzero(~np.isfinite(vectors.sum(1, dtype=np.float64)))
    refuse([ids[row] for row in bad], where, "items have empty, NaN or infinite features")
    return vectors


def as_edges(pairs: np.ndarray, n_items: int) -> sp.csr_array:
    """Return (E, 2) pairs of rows as an undirected graph, with no loops or repeats."""
    first, second = pairs[pairs[:, 0] != pairs[:, 1]].T
    graph = sp.csr_array((np.ones(len(first), np.float32), (first, second)), (n_items, n_items))
    return (graph + graph.T).sign()
