"""Reads tables with a label for some items, such as the truth and the candidates."""

import numpy as np
import pandas as pd

from labelquorum.common.seeds import derive_seed
from labelquorum.data.candidates import COLUMNS
from labelquorum.data.items import Items
from labelquorum.data.names import as_texts, class_key
from labelquorum.errors import InputError, refuse
from labelquorum.readers import exports
from labelquorum.readers.folder import Folder
from labelquorum.readers.joins import item_rows
from labelquorum.readers.tables import Table
from labelquorum.readers.votes import NO_VOTES, strict_numbers
from labelquorum.uncertainty.conformal import labels_needed

NO_LABELS = NO_VOTES.rename(columns={"source": "use"})
SHARE_ASIDE, MOST_ASIDE = 0.05, 500  # of the items with candidates, to calibrate


def labelled_rows(folder: Folder, table: Table, items: Items | None) -> pd.DataFrame:
    """Return the item, label and use of each row that has a label, under the table's index."""
    labels = labels_of(folder, table)
    filled = labels.notna().to_numpy()
    rows = {"item": item_rows(folder, table, items, filled), "label": labels}
    return pd.DataFrame(rows | {"use": uses_of(table, filled)})[filled]


def labels_of(folder: Folder, table: Table) -> pd.Series:
    answer = exports.answer_column(table, list(folder.items.frame)) or "label"
    return exports.accepted_answers(table, answer).astype(object)


def uses_of(table: Table, filled: np.ndarray) -> pd.Series | str:
    if "use" not in table:
        return "train"
    uses = as_texts(table["use"]).str.lower().fillna("train")
    refuse(set(uses[filled]) - {"train", "calibrate"}, table.name, "use must be train or calibrate")
    return uses


def read_truth(folder: Folder, items: Items | None = None) -> pd.DataFrame:
    """Return a row of item and label for each item whose truth is known."""
    parts = [
        labelled_rows(folder, table, items).assign(table=table.name)
        for table in folder.tables("truth")
    ]
    return merged(folder, pd.concat(parts), "truth") if parts else NO_LABELS


def read_candidates(
    folder: Folder, items: Items | None, gold: pd.DataFrame = NO_LABELS
) -> pd.DataFrame:
    """Return rows of item, label, use and the columns of a form.

    If no gold calibrates and the table has no `use`, a random few items are set aside to do so.
    """
    options, table = folder.options, folder.table("candidates")
    if table is None:
        return NO_LABELS
    rows = labelled_rows(folder, table, items)
    for name in filter(table.__contains__, COLUMNS):
        rows[name] = strict_numbers(table, name)
    if items is None or "use" in table or (gold.use != "train").any():
        return rows
    free = np.setdiff1d(rows.item[~items.held_out[rows.item]], gold.item)
    count = max(min(round(SHARE_ASIDE * len(free)), MOST_ASIDE), labels_needed(options.coverage))
    order = np.random.default_rng(derive_seed(options.seed, "candidates")).permutation(free)
    aside = order[: min(count, len(free) // 4)]
    return rows.assign(use=np.where(rows.item.isin(aside), "calibrate", "train"))


def merged(folder: Folder, rows: pd.DataFrame, role: str) -> pd.DataFrame:
    """Return one row per item, and refuse conflicts. A label that trains cannot calibrate too."""
    rows = rows.reset_index(drop=True).sort_values("use", ascending=False, kind="stable")
    repeated = rows[rows.item.duplicated(keep=False)]
    distinct = repeated.assign(key=repeated.label.map(class_key)).drop_duplicates(["item", "key"])
    clashing = distinct[distinct.item.duplicated(keep=False)]
    if len(clashing):
        conflicts = [
            f"id {folder.ids.iloc[item]} is "
            + " but ".join(f"{row.label!r} in {row.table}" for row in same.itertuples())
            for item, same in clashing[clashing.item.isin(clashing.item.unique()[:10])].groupby(
                "item"
            )
        ]
        raise InputError(
            f"{role}: ids have two different labels ({np.unique(clashing.item).size}: "
            f"{'; '.join(conflicts)}). Correct or empty the wrong ones."
        )
    return rows.drop_duplicates("item")[["item", "label", "use"]]
