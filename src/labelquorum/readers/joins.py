"""Finds the item that each row of a table is about, by its content where the row shows it."""

import hashlib
import zlib
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.data.items import Items
from labelquorum.data.names import as_text, as_texts, class_key
from labelquorum.errors import refuse
from labelquorum.readers.exports import input_column
from labelquorum.readers.folder import Folder
from labelquorum.readers.images import content_of
from labelquorum.readers.tables import Table

FINGERPRINT = "fingerprint"  # the review's column
EXCERPT = 300  # characters of a text that the review shows

Keys = Callable[[np.ndarray], np.ndarray]  # from rows of the items to what identifies each


def fingerprints(items: Items, rows: np.ndarray) -> np.ndarray:
    """Return a short hash of the content of each of those items. Filled-in reviews hold these, so
    the recipe must never change. The letter in front stops Excel from reading a number."""
    hashes = (hashlib.blake2b(content, digest_size=6) for content in _contents(items, rows))
    return np.array([f"h{hashed.hexdigest()}" for hashed in hashes], object)


def _contents(items: Items, rows: np.ndarray) -> Iterable[bytes]:
    texts, images, vectors = items.texts, items.images, items.vectors
    if texts is not None:
        return (_squeezed(texts[row]).encode(errors="replace") for row in rows)
    if images is not None:
        return (content_of(images[row]) for row in rows)
    if sp.issparse(vectors):
        return (_sparse_row(vectors, row) for row in rows)
    if vectors is not None:
        order = np.argsort(items.columns["columns"]) if "columns" in items.columns else slice(None)
        return (vectors[row][order].tobytes() for row in rows)
    cells = np.zeros((len(rows), len(items.feature_columns)), np.float32)
    for place, name in enumerate(sorted(items.feature_columns)):
        cells[:, place] = _as_numbers(items.table[name].iloc[rows])  # type: ignore[index]
    return (row.tobytes() for row in cells)


def _sparse_row(vectors: sp.csr_array, row: int) -> bytes:
    cells = slice(*vectors.indptr[row : row + 2])
    return vectors.indices[cells].astype(np.int64).tobytes() + vectors.data[cells].tobytes()


def _as_numbers(cells: pd.Series) -> np.ndarray:
    """Return a number for each cell that does not depend on the role of its column, because one
    more row may change that role."""
    if cells.dtype.kind == "f":
        return cells.fillna(np.inf).to_numpy()
    codes, distinct = pd.factorize(cells)
    keys = [class_key(str(value)) for value in distinct]
    hashes = pd.Series([zlib.crc32(key.encode(errors="replace")) for key in keys], dtype=float)
    numbers = pd.to_numeric(pd.Series(keys), errors="coerce").fillna(hashes)
    return np.append(numbers, np.inf)[codes]


def text_columns(folder: Folder, items: Items | None) -> list[str]:
    """Return the names of the items' columns of text."""
    named = folder.options.text or (items.columns.get("text") if items else None)
    return named or ["text"]


def item_rows(
    folder: Folder,
    table: Table,
    items: Items | None,
    needed: np.ndarray | None = None,
    required: np.ndarray | None = None,
) -> np.ndarray:
    """Return the item of each row in the mask `needed`. One with no item is refused if it is in
    `required`, which by default is the same mask, and else gets -1.

    A row that shows its item's content goes to an item with that content: the one that its id or
    its place names, or else the nearest.
    """
    needed = np.ones(len(table), bool) if needed is None else needed
    required = needed if required is None else required
    content = _content(folder, table, items)
    if content is None:
        return folder.rows_of(table, needed=required)
    shown, keys_of = content
    column, n_items = folder.id_column(table), len(folder.items)
    claimed = folder.find_ids(table[column]) if column else table.positions(n_items)
    has_places = claimed is not None
    claimed = np.arange(len(table)) if claimed is None else claimed
    claimed = np.where(claimed < n_items, claimed, -1)
    stays = (claimed >= 0) & (pd.isna(shown) | (keys_of(claimed.clip(0)) == shown))
    if (stays | ~needed).all():
        return claimed

    found = np.where(stays, claimed, _nearest(shown, claimed, keys_of(np.arange(n_items))))
    moved = needed & (found >= 0) & (found != claimed)
    has_real_ids = column and folder.id_name  # which outlast an edit of their item
    if has_real_ids or (not column and has_places and not moved.any()):
        found = np.where(found >= 0, found, claimed)
    remedy = "Empty their labels if those items are gone."
    if FINGERPRINT in table:
        remedy += f" If no row has moved, delete the column {FINGERPRINT} to match by row number."
    refuse(np.flatnonzero(required & (found < 0)) + 1, table.name, "rows match no item", remedy)
    if column and moved.any():
        folder.notes.append(
            f"{table.name}: {moved.sum():,} rows found their item by its content, at another id."
        )
    return found


def _content(folder: Folder, table: Table, items: Items | None) -> tuple[np.ndarray, Keys] | None:
    """Return what each row shows of its item, and a function that gives the same for the items."""
    if items and FINGERPRINT in table:
        return as_texts(table[FINGERPRINT]).to_numpy(), lambda rows: fingerprints(items, rows)
    if "why" in table and "suggested" in table:  # a review that has no fingerprints
        texts = items.texts if items and "text" in table else None
        if texts is None:
            return None
        return _cell_keys(table, ["text"]), lambda rows: np.array(
            [_squeezed(as_text(texts[row][:EXCERPT])) or None for row in rows], object
        )
    own = folder.items
    choices = [text_columns(folder, items), ["image"]]
    if "label" in table:
        choices.append([name for name in own.frame if name not in folder.label_columns])
    for columns in choices:
        shown = [name for name in map(partial(input_column, table), columns) if name]
        if columns and len(shown) == len(columns) and all(name in own for name in columns):
            return _cell_keys(table, shown), _cell_keys(own, columns).__getitem__
    return None


def _cell_keys(table: Table, columns: list[str]) -> np.ndarray:
    """Return each row's cells as one text, with numbers at the precision that any format keeps."""
    parts = []
    for name in columns:
        numbers = table.numbers(name).astype(np.float32)
        texts = as_texts(table[name].astype("str")).map(_squeezed)
        parts.append(texts.where(numbers.isna() | (len(columns) == 1), numbers.astype("str")))
    return np.array(["\n".join(row).strip() or None for row in zip(*parts, strict=True)], object)


def _squeezed(text: str | None) -> str:
    return " ".join((text or "").split())


def _nearest(shown: np.ndarray, claimed: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the row with the same key that lies nearest to each claimed row, or -1."""
    codes = pd.factorize(np.concatenate([keys, shown]))[0]
    rows = np.arange(len(keys))
    items = pd.DataFrame({"key": codes[: len(keys)], "row": rows, "found": rows})
    wanted = pd.DataFrame({"key": codes[len(keys) :], "row": claimed}).sort_values("row")
    nearest = pd.merge_asof(wanted, items[items.key >= 0], on="row", by="key", direction="nearest")
    return nearest.found.set_axis(wanted.index).sort_index().fillna(-1).to_numpy(np.int64)
