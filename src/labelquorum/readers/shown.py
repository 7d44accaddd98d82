"""Reads what a reviewer is shown of some items: the user's own columns, and the images."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelquorum.data.items import Image, Roles
from labelquorum.data.names import as_texts
from labelquorum.readers.folder import Folder
from labelquorum.readers.images import as_images

PART_ROWS, MAX_COLUMNS = 50_000, 100


@dataclass(frozen=True)
class Shown:
    columns: pd.DataFrame  # those of text come first
    images: list[Image] | None


def read_shown(folder: Folder, ids: pd.Series, roles: Roles, has_images: bool) -> Shown:
    """Read the items that have these `ids`, in their order, without the columns of the truth."""
    wanted, parts = pd.Index(as_texts(ids)), []
    for table, part_ids in folder.parts(PART_ROWS):
        places = wanted.get_indexer(as_texts(part_ids))
        parts.append(table.frame[places >= 0].set_axis(places[places >= 0]))
    frame, images = pd.concat(parts).sort_index(), None
    picture = table.find("image")
    if has_images and picture:
        base = folder.path if folder.path.is_dir() else folder.path.parent
        images = as_images(frame[picture], wanted.array, base, table.name)
    hidden = folder.columns_of("truth") + [name for name in frame if _holds_data(frame[name])]
    texts = [name for name in map(table.find, roles.get("text", [])) if name]
    names = [name for name in dict.fromkeys([*texts, *frame]) if name not in hidden]
    return Shown(frame[names[:MAX_COLUMNS]], images)


def _holds_data(cells: pd.Series) -> bool:
    """Tell whether a column holds embeddings or files, which nobody can read in a cell."""
    return any(isinstance(cell, bytes | dict | np.ndarray) for cell in cells.head(20))
