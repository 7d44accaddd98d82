"""Decides what the items are (texts, images or vectors, with or without edges) and checks them."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.data.folder import Folder
from labelquorum.data.images import as_images
from labelquorum.data.items import Items, Matrix, as_edges, as_vectors
from labelquorum.data.tables import fold, spelled
from labelquorum.errors import InputError, examples, refuse

log = logging.getLogger(__name__)

SPLITS = {"train", "test", "valid", "validation", "val", "dev"}
LABEL_LIKE = re.compile(r"(.*[\W_])?(labels?|class|target|category|truth|gold)([\W_]id)?|y_true")
INDEX_LIKE = re.compile(r"|index|level_0|unnamed: \d+|__index_level_\d+__")


def read_items(folder: Folder) -> Items:
    options, table, ids = folder.options, folder.items, folder.ids.tolist()
    texts = images = None
    if options.text or ("text" in table and not options.columns):
        parts = [table[column].astype("string").fillna("") for column in options.text or ["text"]]
        texts = [
            "\n".join(filter(None, row)).replace("\r\n", "\n").strip()
            for row in zip(*parts, strict=True)
        ]
        if not any(texts):
            raise InputError(f"{table.name}: every text is empty")
    elif "image" in table and not options.columns:
        base = folder.path if folder.path.is_dir() else folder.path.parent
        images = as_images(table["image"], ids, base, table.name)

    edges = None
    if (links := folder.table("edges")) is not None:
        ends = [folder.rows_of(links, column) for column in ("source", "target")]
        edges = as_edges(np.stack(ends, 1), len(ids))

    vectors = _ready_made(folder)
    if vectors is None and (options.columns or (texts is None and images is None)):
        vectors = _numeric_columns(folder)
        if vectors is None and edges is None:
            raise InputError(
                f"{table.name} has no text, image or numeric column, and no features file"
            )
    return Items(_held_out(folder), texts, images, vectors, edges)


def _ready_made(folder: Folder) -> Matrix | None:
    given = folder.options.features
    if not (
        path := Path(given).expanduser() if given else folder.find("features", (".npy", ".npz"))
    ):
        return None
    try:
        matrix = np.load(path)
        if isinstance(matrix, np.lib.npyio.NpzFile):
            with matrix as archive:
                matrix = archive[archive.files[0]] if len(archive) == 1 else sp.load_npz(path)
    except Exception as error:  # NumPy, SciPy and zipfile each have their own
        reason = (
            "does not exist" if not path.exists() else "is not one array of numbers in .npy or .npz"
        )
        raise InputError(f"features: {path} {reason}") from error
    return as_vectors(matrix, path.name, folder.ids.tolist())


def _numeric_columns(folder: Folder) -> Matrix | None:
    table, columns = folder.items, folder.options.columns or _feature_columns(folder)
    if not columns:
        return None
    numbers = pd.DataFrame({column: table.numbers(column) for column in columns})
    for column in columns:
        words = table[column][numbers[column].isna()].dropna()
        if len(words):
            raise InputError(
                f"{table.name}: column {column!r} holds values that are not numbers ({len(words)}: "
                f"{examples(words)}). Name the texts with text=, the features with columns=, "
                "or a decimal comma with decimal=comma."
            )
    values = numbers.to_numpy()
    refuse(
        [
            name
            for name in columns
            if 0 < np.ptp(numbers[name]) < 1e-5 * numbers[name].abs().max() < np.inf
        ],
        table.name,
        "columns vary too little for their size to be kept as float32",
        "Subtract a typical value from each.",
    )
    if len(values) > 3 and values[-1].any() and np.allclose(values[-1], values[:-1].sum(0)):
        raise InputError(f"{table.name}: the last row is the total of the others. Remove it.")
    return as_vectors(values, table.name, folder.ids.tolist())


def _feature_columns(folder: Folder) -> list[str]:
    options, table = folder.options, folder.items
    roles = ["id", "split", options.id, options.gold, options.truth, *(options.votes or [])]
    taken = {fold(name) for name in roles if name}
    columns = [name for name in table.frame.columns if fold(name) not in taken]
    columns = [name for name in columns if not INDEX_LIKE.fullmatch(fold(name))]
    answers = [
        name
        for name in columns
        if LABEL_LIKE.fullmatch(fold(name)) or (fold(name) == "y" and "x" not in table)
    ]
    if answers:
        log.warning("Not used as features, as they are named like labels: %s", ", ".join(answers))
    return [name for name in columns if name not in answers]


def _held_out(folder: Folder) -> np.ndarray:
    table, options = folder.items, folder.options
    if "split" in table:
        splits = spelled(table["split"]).fillna("train").str.lower()
        refuse(set(splits) - SPLITS, table.name, "split must be train, valid or test")
        return (splits == "test").to_numpy()
    order = np.random.default_rng(options.seed).permutation(len(table))
    return order < round(options.holdout * len(table))
