"""Chooses the items that nothing is fitted on."""

from hashlib import sha256

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.common.seeds import derive_seed
from labelquorum.data.items import Items
from labelquorum.data.names import as_texts, name_key
from labelquorum.errors import InputError, refuse
from labelquorum.readers.folder import Folder
from labelquorum.readers.images import content_of

SPLITS = {"train", "test", "valid", "validation", "val", "dev"}


def held_out(folder: Folder, items: Items) -> np.ndarray:
    """Return (N,) booleans: the rows whose `split` is test, or else a draw of the share `holdout`.

    Identical items are drawn together, so that none is scored after its twin was fitted.
    """
    table, options = folder.items, folder.options
    if "split" in table:
        splits = as_texts(table["split"]).fillna("train").str.lower()
        refuse(set(splits) - SPLITS, table.name, "split must be train, valid or test")
        return (splits == "test").to_numpy()
    wanted = round(options.holdout * len(items))
    if not wanted:
        return np.zeros(len(items), bool)
    # With the plain seed it would undo a user's own shuffle, and hold out whole classes.
    turns = np.random.default_rng(derive_seed(options.seed, "holdout")).permutation(len(items))
    _, firsts, groups, sizes = np.unique(
        _content_codes(items), return_index=True, return_inverse=True, return_counts=True
    )
    chosen, room = np.zeros(len(sizes), bool), wanted
    for group in np.argsort(turns[firsts]):
        # A group is taken if that brings the count nearer to the one that is wanted.
        if sizes[group] < 2 * room and sizes[group] < len(items):
            chosen[group], room = True, room - int(sizes[group])
        if room <= 0:
            break
    if not chosen.any():
        raise InputError(
            f"holdout: too few items differ to hold out {wanted}, with identical ones on one side. "
            "Raise it, or add a split column."
        )
    return chosen[groups]


def _content_codes(items: Items) -> np.ndarray:
    """Return (N,) integers that are equal for identical items. A text alone makes them so."""
    contents: list[object]
    if items.edges is not None:  # each node has its own neighbours
        return np.arange(len(items))
    if items.texts is not None:
        # Empty texts have nothing in common but what their columns say.
        contents = [" ".join(name_key(text).split()) for text in items.texts]
        if items.table is not None:
            rows = pd.util.hash_pandas_object(items.table, index=False).tolist()
            contents = [text or row for text, row in zip(contents, rows, strict=True)]
    elif items.images is not None:
        contents = [sha256(content_of(image)).digest() for image in items.images]
    elif isinstance(items.vectors, np.ndarray):
        contents = [sha256(row.tobytes()).digest() for row in items.vectors]
    elif items.vectors is not None:
        matrix = sp.lil_array(items.vectors)
        contents = [
            hash((*at, *values)) for at, values in zip(matrix.rows, matrix.data, strict=True)
        ]
    else:
        assert items.table is not None
        return pd.util.hash_pandas_object(
            items.table[items.feature_columns], index=False
        ).to_numpy()
    return pd.factorize(np.array(contents, object))[0]
