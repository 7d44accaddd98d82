"""Reads a table of candidates, and encodes its rows as `Candidates`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from labelquorum.common.seeds import derive_seed
from labelquorum.data.candidates import COLUMNS, FORMS, Candidates
from labelquorum.data.items import Items
from labelquorum.errors import InputError, refuse
from labelquorum.readers.folder import Folder
from labelquorum.readers.gold import NO_LABELS, labelled_rows
from labelquorum.readers.votes import strict_numbers
from labelquorum.uncertainty.conformal import labels_needed

SHARE_ASIDE, MOST_ASIDE = 0.05, 500  # of the items with candidates, to calibrate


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


def encode_candidates(
    rows: pd.DataFrame, n_classes: int, ids: Sequence[object], where: str
) -> Candidates:
    """Encode rows that have an item, a class index as label, and the columns of one form."""
    filled = [column for column in COLUMNS if column in rows and rows[column].notna().any()]
    forms = [name for name, form in FORMS.items() if set(form.columns) & set(filled)]
    if len(forms) > 1:
        raise InputError(f"{where}: the columns {', '.join(filled)} do not go together")
    name = forms[0] if forms else "intervals"
    rows = rows[["item", "label", *filled]].drop_duplicates()
    twice = rows.item[rows.duplicated(["item", "label"])].unique()
    refuse([ids[row] for row in twice], where, "ids have one label twice, with different values")

    item, place = np.unique(rows.item.to_numpy(np.int64), return_inverse=True)
    bounds = np.empty((len(FORMS[name].columns), len(item), n_classes), np.float32)
    for bound, (column, (empty, unlisted)) in zip(bounds, FORMS[name].columns.items(), strict=True):
        bound[:] = unlisted
        bound[place, rows.label] = rows[column].fillna(empty) if column in filled else empty
    candidates = Candidates(name, item, bounds)
    bad = item[candidates.labels().inconsistent().numpy()]
    refuse([ids[row] for row in bad], where, "ids have inconsistent bounds", FORMS[name].rule)
    return candidates
