"""Decides what the items are (texts, images or vectors, with or without edges) and checks them."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from labelquorum.common.seeds import derive_seed
from labelquorum.data.items import Items, as_edges, as_vectors
from labelquorum.data.limits import MAX_TEXT
from labelquorum.data.names import as_texts, name_key
from labelquorum.errors import InputError, examples, refuse
from labelquorum.readers.folder import Folder
from labelquorum.readers.images import as_images
from labelquorum.readers.tables import Table

log = logging.getLogger(__name__)

SPLITS = {"train", "test", "valid", "validation", "val", "dev"}
LABEL_LIKE = re.compile(r"(.*[\W_])?(labels?|class|target|category|truth|gold)([\W_]id)?|y_true")
INDEX_LIKE = re.compile(r"|index|level_0|unnamed: \d+|__index_level_\d+__")


def read_items(folder: Folder) -> Items:
    table, edges = folder.items, None
    items = read_part(folder, table, folder.ids)
    if (links := folder.table("edges")) is not None:
        ends = [folder.rows_of(links, column) for column in ("source", "target")]
        edges = as_edges(np.stack(ends, 1), len(table))
    if items.texts is not None and not any(items.texts):
        raise InputError(f"{table.name}: every text is empty")
    if not items.has_attributes and edges is None:
        raise InputError(f"{table.name} has no text, image or numeric column, and no features file")
    return replace(items, held_out=_held_out(folder), edges=edges, given_ids=folder.ids)


def read_part(
    folder: Folder,
    table: Table,
    ids: pd.Series,
    first: int = 0,
    fitted: Mapping[str, list[str]] | None = None,
) -> Items:
    """The rows of the items from `first` on, without edges. `fitted` are a model's own columns."""
    options, fitted, ready, names = folder.options, fitted or {}, folder.ready_made(), ids.array
    text, columns = options.text, options.columns or (ready is None and fitted.get("columns"))
    if not text and "text" in fitted:
        plain = "text" in table and not all(name in table for name in fitted["text"])
        text = ["text"] if plain else fitted["text"]
    elif not text and "text" in table and not columns:
        text = ["text"]

    texts = images = vectors = None
    if text:
        parts = [table[column].astype("string").fillna("") for column in text]
        texts = [
            "\n".join(filter(None, row)).replace("\r\n", "\n").strip()
            for row in zip(*parts, strict=True)
        ]
        long = [names[row] for row, one in enumerate(texts) if len(one) > MAX_TEXT]
        refuse(long, table.name, f"ids have texts of over {MAX_TEXT:,} characters")
    elif "image" in table and not columns:
        base = folder.path if folder.path.is_dir() else folder.path.parent
        images = as_images(table["image"], names, base, table.name)

    if ready is not None:
        rows = ready[first : first + len(table)] if ready.ndim == 2 else ready
        where = folder.features_path.name if folder.features_path else table.name
        vectors, columns = as_vectors(rows, where, names), None
    else:
        if not columns and texts is None and images is None:
            columns = _feature_columns(folder, table)
        if columns:
            vectors = as_vectors(
                _numeric_columns(table, columns, folder.fitting), table.name, names
            )
    used = {name: value for name, value in (("text", text), ("columns", columns)) if value}
    return Items(np.ones(len(table), bool), texts, images, vectors, columns=used)


def _numeric_columns(table: Table, columns: list[str], as_a_whole: bool) -> np.ndarray:
    values = np.empty((len(table), len(columns)), np.float32, order="F")
    narrow, is_total = [], len(table) > 3
    for place, column in enumerate(columns):
        numbers = table.numbers(column).to_numpy()
        if (missing := np.isnan(numbers)).any() and len(words := table[column][missing].dropna()):
            raise InputError(
                f"{table.name}: column {column!r} holds values that are not numbers ({len(words)}: "
                f"{examples(words)}). Name the texts with text=, the features with columns=, "
                "or a decimal comma with decimal=comma."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            values[:, place] = numbers
            if as_a_whole:
                narrow += [column] * bool(
                    0 < np.ptp(numbers) < 1e-5 * np.abs(numbers).max() < np.inf
                )
                is_total = is_total and np.isclose(numbers[-1], numbers[:-1].sum())
    refuse(
        narrow,
        table.name,
        "columns vary too little for their size to be kept as float32",
        "Subtract a typical value from each.",
    )
    if as_a_whole and is_total and values[-1].any():
        raise InputError(f"{table.name}: the last row is the total of the others. Remove it.")
    return values


def _feature_columns(folder: Folder, table: Table) -> list[str]:
    options = folder.options
    roles = ["id", "split", options.id, options.gold, options.truth, *(options.votes or [])]
    taken = {name_key(name) for name in roles if name}
    columns = [name for name in table.frame.columns if name_key(name) not in taken]
    columns = [name for name in columns if not INDEX_LIKE.fullmatch(name_key(name))]
    answers = [
        name
        for name in columns
        if LABEL_LIKE.fullmatch(name_key(name)) or (name_key(name) == "y" and "x" not in table)
    ]
    if answers and folder.fitting:
        log.warning("Not used as features, as they are named like labels: %s", ", ".join(answers))
    return [name for name in columns if name not in answers]


def _held_out(folder: Folder) -> np.ndarray:
    table, options = folder.items, folder.options
    if "split" in table:
        splits = as_texts(table["split"]).fillna("train").str.lower()
        refuse(set(splits) - SPLITS, table.name, "split must be train, valid or test")
        return (splits == "test").to_numpy()
    # With the plain seed it would undo a user's own shuffle, and hold out whole classes.
    order = np.random.default_rng(derive_seed(options.seed, "holdout")).permutation(len(table))
    return order < round(options.holdout * len(table))
