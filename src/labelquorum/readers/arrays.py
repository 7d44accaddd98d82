"""The estimator's arguments, as the rows that the pipeline reads from tables.

`seen` gathers the labels as the user wrote them, starting with the declared classes.
"""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.data.candidates import COLUMNS, FORMS
from labelquorum.data.items import as_edges
from labelquorum.data.names import as_texts, with_one_spelling
from labelquorum.data.opinions import class_indices
from labelquorum.errors import InputError, refuse
from labelquorum.readers.labels import drop_abstentions, long_form
from labelquorum.uncertainty.credal import Credal


def vote_rows(y: Any, index: pd.Index, seen: list[Any]) -> Iterable[pd.DataFrame]:
    """Votes in any accepted form as rows of item, source and label."""
    frame = pd.DataFrame(
        y if isinstance(y, list | pd.Series | pd.DataFrame) else np.asarray(y), copy=False
    )
    long = frame.rename(columns={"id": "task", "source": "worker"})
    is_long = {"task", "worker", "label"} <= set(long.columns)
    for _, column in (long[["label"]] if is_long else frame).items():
        labels = column.drop_duplicates().dropna()
        if labels.dtype.kind == "f" and not all(label.is_integer() for label in labels):
            raise InputError("Unknown label type: continuous or infinite values are not classes")
        seen += labels.tolist()
    if not is_long:
        _check_length(frame, index)
        return long_form(frame, np.arange(len(index)))
    rows = _rows_of(long.task, index, "y")
    return [
        long.filter(["probability"]).assign(
            item=rows, source=with_one_spelling(long.worker), label=as_texts(long.label)
        )
    ]


def gold_rows(gold: Any, index: pd.Index, seen: list[Any], names: list[str]) -> pd.DataFrame:
    abstain = ["-1"] * ("-1" not in names)
    return drop_abstentions(vote_rows(gold, index, seen), abstain, names, "gold").assign(
        use="train"
    )


def candidate_rows(
    candidates: Any, index: pd.Index, seen: list[Any], names: list[str]
) -> pd.DataFrame:
    """Candidates in any accepted form as rows of item, label and a form's columns."""
    if isinstance(candidates, pd.DataFrame) and {"id", "label"} <= set(candidates.columns):
        item = _rows_of(candidates["id"], index, "candidates")
        rows = candidates.filter(["label", *COLUMNS]).assign(item=item)
    elif isinstance(candidates, Credal):
        form = next(form for form in FORMS.values() if isinstance(candidates, form.credal))
        bounds = dict(zip(form.columns, vars(candidates).values(), strict=True))
        rows = _cells(bounds, index, seen, names)
    elif hasattr(candidates, "shape") and candidates.ndim == 2:
        matrix = candidates.toarray() if sp.issparse(candidates) else candidates
        rows = _cells({"possibility": matrix}, index, seen, names)
        rows = rows[rows.possibility.groupby(rows.item).transform("any")]
    else:
        _check_length(candidates, index)
        rows = pd.Series(list(candidates), dtype=object).explode().rename("label")
        rows = rows.rename_axis("item").reset_index()
    rows = rows.dropna(subset="label")
    seen += rows.label.drop_duplicates().tolist()
    return rows.assign(label=as_texts(rows.label), use="train")


def _cells(
    matrices: dict[str, Any], index: pd.Index, seen: list[Any], names: list[str]
) -> pd.DataFrame:
    """(N, C) matrices as a row per cell. The columns are the classes that were declared."""
    first = next(iter(matrices.values()))
    _check_length(first, index)
    n_items, width = first.shape
    labels = list(getattr(first, "columns", seen[: len(names)] or range(width)))
    if len(labels) != width:
        raise InputError(f"candidates has {width} columns for {len(labels)} classes")
    rows = pd.DataFrame({"item": np.arange(n_items).repeat(width), "label": labels * n_items})
    return rows.assign(**{name: np.asarray(m, np.float32).ravel() for name, m in matrices.items()})


def _check_length(labels: Sized, index: pd.Index) -> None:
    if len(labels) != len(index):
        raise InputError(f"there are {len(labels)} rows of labels for {len(index)} samples")


def _rows_of(ids: pd.Series, index: pd.Index, where: str) -> np.ndarray:
    keys = pd.Index(as_texts(index.to_series()))
    refuse(keys[keys.duplicated()], "X", "values occur more than once in the index")
    rows = keys.get_indexer(as_texts(ids))
    refuse(ids[rows < 0].unique(), where, "tasks are no row of X")
    return rows


def edge_matrix(edges: Any, n_items: int) -> sp.csr_array:
    pairs = np.transpose(edges.nonzero()) if sp.issparse(edges) else np.asarray(edges)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise InputError(
            f"edges must be sparse, or (E, 2) integers, not {pairs.dtype} {pairs.shape}"
        )
    refuse(pairs[(pairs < 0) | (pairs >= n_items)], "edges", "values are no row of X")
    return as_edges(pairs, n_items)


def as_given(classes: list[str], labels: list[Any]) -> np.ndarray:
    """Each class as the value that the user first wrote for it, so that integers stay integers."""
    places = class_indices(as_texts(pd.Series(labels, dtype=object)), classes)
    given = dict(zip(places[::-1], labels[::-1], strict=True))
    return np.array(
        [
            given.get(place, int(name) if name.isdecimal() else name)
            for place, name in enumerate(classes)
        ]
    )
