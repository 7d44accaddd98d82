"""Encodes the rows of a candidates table as `Candidates`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from labelquorum.data.candidates import COLUMNS, FORMS, Candidates
from labelquorum.errors import InputError, refuse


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
