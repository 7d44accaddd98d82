"""Reads and checks the input. The truth is left to the evaluate stage."""

from hashlib import sha256
from typing import Any

import pandas as pd
from kedro.pipeline import Node

from labelquorum.data.items import Attributes
from labelquorum.data.opinions import Opinions
from labelquorum.pipelines import INPUT_OPTIONS, wired
from labelquorum.readers.folder import Folder
from labelquorum.readers.gold import given_gold
from labelquorum.readers.images import content_of
from labelquorum.readers.items import read_items
from labelquorum.readers.opinions import read_opinions
from labelquorum.readers.options import InputOptions
from labelquorum.readers.original import Original


def ingest(
    out: str, **options: Any
) -> tuple[pd.DataFrame, Attributes, Opinions, pd.DataFrame, Original, list[str]]:
    folder = Folder(InputOptions(**options))
    items = read_items(folder)
    table = items.as_table()
    if items.images and any(isinstance(image, str) for image in items.images):
        # A file can change under its name, and a later run must then not reuse this one's work.
        table["image_hash"] = [sha256(content_of(image)).digest() for image in items.images]
    opinions = read_opinions(folder, items)
    return (
        table,
        Attributes(items.vectors, items.edges, items.columns),
        opinions,
        given_gold(folder, items, opinions.classes, out),
        folder.original(),
        folder.notes,
    )


NODES = [
    Node(
        ingest,
        wired([], ["out", *INPUT_OPTIONS]),
        ["items", "attributes", "given_opinions", "given", "original", "input_notes"],
        name="ingest",
    )
]
