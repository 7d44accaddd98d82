"""Reads the items (texts, images, vectors or rows, with or without edges) and checks them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from labelquorum.data.items import Items, Matrix, Roles, as_vectors
from labelquorum.data.limits import MAX_TEXT
from labelquorum.errors import InputError, refuse
from labelquorum.readers.cells import READERS, read_column, read_lists
from labelquorum.readers.folder import Folder
from labelquorum.readers.holdout import held_out
from labelquorum.readers.images import as_images
from labelquorum.readers.roles import as_table_numbers, batch_roles, choose_roles
from labelquorum.readers.rules import rules_of
from labelquorum.readers.tables import Table


def read_items(folder: Folder) -> Items:
    """Read the items of a fit, and settle the roles of their columns."""
    table, rules = folder.items, rules_of(folder)
    items = _read_rows(folder, table, folder.ids, 0, choose_roles(folder, rules))
    if "columns" in items.columns and not _suit_float32(np.asarray(items.vectors)):
        items = _read_rows(folder, table, folder.ids, 0, as_table_numbers(items.columns))
    edges = folder.edges()
    if items.texts is not None and not any(items.texts):
        raise InputError(f"{table.name}: every text is empty")
    if not items.has_attributes and edges is None:
        problem = f"{table.name} has no text, image or column of features, and no features file."
        raise InputError(" ".join([problem, *folder.notes]))
    _refuse_totals(items, table.name)
    for rule in rules:
        rule.check(items)
    items = replace(items, edges=edges, given_ids=folder.ids)
    return replace(items, held_out=held_out(folder, items))


def read_part(
    folder: Folder, table: Table, ids: pd.Series, first: int = 0, fitted: Roles | None = None
) -> Items:
    """Read the rows of a batch from `first` on, without edges. `fitted` are the model's columns."""
    return _read_rows(folder, table, ids, first, batch_roles(folder, table, fitted or {}))


def _read_rows(folder: Folder, table: Table, ids: pd.Series, first: int, roles: Roles) -> Items:
    texts = images = None
    typed = _read_typed(table, roles, ids)
    vectors = _read_vectors(folder, table, roles, ids, first)
    has_columns = "columns" in roles or "list" in roles or "left out" in roles
    has_columns |= len(typed) > len(roles.get("only for rules", []))
    if "text" in roles:
        texts = _read_texts(table, roles["text"], ids)
    elif "image" in table and not has_columns:
        base = folder.path if folder.path.is_dir() else folder.path.parent
        images = as_images(table["image"], ids.array, base, table.name)
    frame = pd.DataFrame(typed) if typed else None
    return Items(np.ones(len(table), bool), texts, images, vectors, columns=roles, table=frame)


def _read_texts(table: Table, columns: list[str], ids: pd.Series) -> list[str]:
    parts = [table[column].astype("string").fillna("") for column in columns]
    texts = [
        "\n".join(filter(None, row)).replace("\r\n", "\n").strip()
        for row in zip(*parts, strict=True)
    ]
    long = [ids.iloc[row] for row, text in enumerate(texts) if len(text) > MAX_TEXT]
    refuse(long, table.name, f"ids have texts of over {MAX_TEXT:,} characters")
    return texts


def _read_typed(table: Table, roles: Roles, ids: pd.Series) -> dict[str, pd.Series]:
    optional, typed = roles.get("optional", []), {}
    for role, read in READERS.items():
        for column in roles.get(role, []):
            if column not in optional:
                typed[column] = read_column(table, column, role)
            elif column in table:
                typed[column] = read(table, column)
    for column in roles.get("numbers", []):
        if column in typed and column not in optional:
            infinite = ids[np.isinf(typed[column].to_numpy())]
            refuse(infinite, f"{table.name}, column {column!r}", "items have infinite features")
    return typed


def _read_vectors(
    folder: Folder, table: Table, roles: Roles, ids: pd.Series, first: int
) -> Matrix | None:
    ready = folder.ready_made()
    if ready is not None:
        rows = ready[first : first + len(table)] if ready.ndim == 2 else ready
        where = folder.features_path.name if folder.features_path else table.name
        return as_vectors(rows, where, ids.array)
    if roles.get("list"):
        lists = [read_lists(table, column) for column in roles["list"]]
        return as_vectors(np.hstack(lists) if lists[1:] else lists[0], table.name, ids.array)
    if not roles.get("columns"):
        return None
    values = np.empty((len(table), len(roles["columns"])), np.float32)
    for place, column in enumerate(roles["columns"]):
        with np.errstate(over="ignore"):
            values[:, place] = read_column(table, column, "numbers")
    # A gap in a batch stays NaN, and the featurizer fills it.
    infinite = ids[np.isinf(values).any(1)]
    refuse(infinite, table.name, "items have infinite features")
    return values


def _suit_float32(vectors: np.ndarray) -> bool:
    """Tell whether no column has gaps, or varies so little for its size that float32 blurs it."""
    least, greatest = vectors.min(0), vectors.max(0)
    ranges = greatest - least
    return bool(np.all((ranges == 0) | (ranges >= 1e-5 * np.maximum(greatest, -least))))


def _refuse_totals(items: Items, where: str) -> None:
    columns: list[np.ndarray] = []
    if "columns" in items.columns:
        columns = list(np.asarray(items.vectors).T)
    elif items.table is not None and items.texts is None:
        columns = [items.table[name].to_numpy() for name in items.columns.get("numbers", [])]
    filled = [column for column in columns if not np.isnan(column[-1])]
    are_sums = (np.isclose(column[-1], np.nansum(column[:-1], dtype=float)) for column in filled)
    if len(items) > 3 and any(column[-1] for column in filled) and all(are_sums):
        raise InputError(f"{where}: the last row is the total of the others. Remove it.")
