"""The things to label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.errors import InputError, refuse

Matrix: TypeAlias = np.ndarray | sp.csr_array
Image = bytes | str  # a file's content, or its absolute path


@dataclass(frozen=True)
class Items:
    held_out: np.ndarray  # (N,) bool: gets a label, but nothing is fitted on it
    texts: list[str] | None = None
    images: list[Image] | None = None
    vectors: Matrix | None = None  # (N, D) float32; used instead of an encoder
    edges: sp.csr_array | None = None  # (N, N) symmetric, with no loops
    columns: dict[str, list[str]] = field(default_factory=dict)  # the parameters `text`, `columns`
    given_ids: pd.Series | None = None

    @property
    def ids(self) -> pd.Series:
        """The ids as they were given, or else the row numbers."""
        return pd.Series(np.arange(len(self))) if self.given_ids is None else self.given_ids

    @property
    def has_attributes(self) -> bool:
        """Whether anything but edges describes the items."""
        return any(part is not None for part in (self.texts, self.images, self.vectors))

    def __len__(self) -> int:
        return len(self.held_out)

    @property
    def kind(self) -> str:
        if self.edges is not None:
            return "graph"
        return "texts" if self.texts is not None else "vectors" if self.images is None else "images"

    def take(self, rows: np.ndarray) -> "Items":
        """Some of the items, without their edges."""
        parts = (self.held_out, self.texts, self.images, self.vectors)
        return Items(*(picked(part, rows) for part in parts))

    @property
    def visible(self) -> np.ndarray:
        """The rows that encoders and sources may learn from. A graph keeps its held-out nodes."""
        return np.flatnonzero(~self.held_out) if self.edges is None else np.arange(len(self))


@dataclass(frozen=True)
class Attributes:
    """The parts of the items that do not fit in a table."""

    vectors: Matrix | None
    edges: sp.csr_array | None
    columns: dict[str, list[str]] = field(default_factory=dict)

    def with_table(self, table: pd.DataFrame) -> Items:
        texts, images = (
            table[name].tolist() if name in table else None for name in ("text", "image")
        )
        held_out = table["held_out"].to_numpy()
        return Items(held_out, texts, images, self.vectors, self.edges, self.columns, table["id"])


def picked(values: Any, rows: np.ndarray) -> Any:
    """Of a list or a matrix, which may be None."""
    if isinstance(values, list):
        return [values[row] for row in rows]
    return None if values is None else values[rows]


def as_vectors(matrix: Any, where: str, ids: Sequence[object]) -> Matrix:
    """`matrix` as float32, after checking that it has a finite row per id."""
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
    """(E, 2) rows as an undirected graph, with no loops or repeats."""
    first, second = pairs[pairs[:, 0] != pairs[:, 1]].T
    graph = sp.csr_array((np.ones(len(first), np.float32), (first, second)), (n_items, n_items))
    return (graph + graph.T).sign()
