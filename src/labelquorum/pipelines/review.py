"""The nodes of the evaluate stage that ask for the next round of answers."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node

from labelquorum.data.items import Attributes
from labelquorum.data.opinions import Opinions
from labelquorum.pipelines import INPUT_OPTIONS, wired
from labelquorum.pipelines.fit import stage_node
from labelquorum.readers.folder import Folder
from labelquorum.readers.options import InputOptions
from labelquorum.readers.shown import read_shown
from labelquorum.reporting.review_sheet import review_workbook
from labelquorum.review.progress import last_round
from labelquorum.storage.runs import Runs


def compare_rounds(
    items: pd.DataFrame, opinions: Opinions, class_names: list[str], out: str
) -> dict[str, Any]:
    return last_round(Runs(out), items["id"], opinions.renamed(class_names))


def lay_out_review(
    review: pd.DataFrame,
    found: pd.DataFrame,
    items: pd.DataFrame,
    attributes: Attributes,
    opinions: Opinions,
    **options: Any,
) -> bytes:
    folder = Folder(InputOptions(**options))
    shown = read_shown(folder, review["id"], attributes.columns, "image" in items)
    meanings = opinions.descriptions or found["title"].astype("str").fillna("")
    return review_workbook(review, shown, dict(zip(found["label"], meanings, strict=True)))


SHOWN = wired(["review", "items", "attributes", "opinions"], INPUT_OPTIONS) | {"found": "classes"}
NODES = [
    stage_node("pick_review"),
    Node(lay_out_review, SHOWN, "review_sheet", name="lay_out_review"),
    Node(
        compare_rounds,
        wired(["items", "opinions", "class_names"], ["out"]),
        "last_round",
        name="compare_rounds",
    ),
]
