"""Finds the columns of the items that hold labels, which must never be features."""

import re

import pandas as pd

from labelquorum.common.geometry import sample_rows
from labelquorum.data.items import BOOLEANS
from labelquorum.data.limits import MAX_CLASSES
from labelquorum.data.names import as_texts, name_key
from labelquorum.readers.folder import Folder
from labelquorum.readers.labelled import read_truth
from labelquorum.readers.looks import JUDGED_CELLS, has_nested, words_of
from labelquorum.readers.tables import Table

LABEL_LIKE = re.compile(r"(.*[\W_])?(labels?|class|target|category|truth|gold)([\W_]id)?|y_true")
KIND_OF_THING = re.compile(r"(?!(true|actual|correct|gold|target|pred|label)).+ (class|category).*")
OPINION = re.compile(
    r"(.* )?(annotator|annotation|labell?er|rater|prediction|predicted)s?( .*)?"
    r"|(worker|coder|judge|reviewer|vote)( (id|name|\d+|[a-z]))?"
    r"|(label|gold|truth|target|class) (\d+|name|text|code|str|idx|index)|y pred"
)
SLIPS = 0.02  # the share of the telling rows on which a copy may differ
MAX_SOURCES = 32  # that are compared with the columns
LEAST_EVIDENCE = 10  # rows outside the commonest label, below which they may agree by chance


def is_named_like_a_label(name: str, table: Table) -> bool:
    is_answer = name_key(name) == "y" and "x" not in table
    return is_answer or bool(LABEL_LIKE.fullmatch(name_key(name)))


def find_labels(folder: Folder, columns: list[str]) -> dict[str, str]:
    """Return those of `columns` that hold labels, each with the reason to think so.

    The truth is read here only to take its copies away from the fit.
    """
    found = {}
    for column in columns:
        words = words_of(column)
        if OPINION.fullmatch(words) or (
            is_named_like_a_label(column, folder.items) and not KIND_OF_THING.fullmatch(words)
        ):
            found[column] = "named like labels or annotators"
    others = [name for name in columns if name not in found and not has_nested(folder.items[name])]
    if not others:
        return found
    own, truth = _label_columns(folder), _truth(folder)
    opinions = own + _labels_from_python(folder)
    classes = _class_names(folder, opinions)
    # One of several complete sources may be a rule on a column, which then is its cause.
    recoded = [labels for labels in own if len(own) == 1 or (labels == "").any()]
    for column in others:
        values = folder.items[column]
        if values.head(JUDGED_CELLS).nunique() > min(MAX_CLASSES, len(values) / 2):
            continue
        keys = _sampled_keys(values)
        distinct = set(keys.unique()) - {""}
        if truth is not None and _is_recoded(values, truth):
            found[column] = "copies of the truth"
        elif any(_is_same(keys, labels) for labels in opinions) or any(
            _is_recoded(values, labels) for labels in recoded
        ):
            found[column] = "copies of votes or gold"
        elif len(distinct) > 1 and distinct <= classes:
            found[column] = "filled with class names"
    return found


def _label_columns(folder: Folder) -> list[pd.Series]:
    """Return a sample of each column of the items that holds votes or gold."""
    others = {name_key(name) for name in ("id", folder.id_name, folder.options.truth) if name}
    names = [name for name in folder.label_columns if name_key(name) not in others]
    return [_sampled_keys(folder.items[name]) for name in names[:MAX_SOURCES]]


def _labels_from_python(folder: Folder) -> list[pd.Series]:
    """Return the same sample of the votes and gold that came with a row per item."""
    tables = folder.tables("votes") + folder.tables("gold") if folder.given else []
    frames = [table.frame for table in tables if "id" not in table]
    columns = [cells for frame in frames for _, cells in frame.items()]
    return [_sampled_keys(cells) for cells in columns[:MAX_SOURCES] if not has_nested(cells)]


def _truth(folder: Folder) -> pd.Series | None:
    rows = read_truth(folder)
    if rows.empty:
        return None
    rows = rows.iloc[sample_rows(len(rows), JUDGED_CELLS)]
    return _keys(rows.label).set_axis(rows.item)


def _class_names(folder: Folder, opinions: list[pd.Series]) -> set[str]:
    """Return the known classes, without the numbers and yes or no that any column may hold."""
    declared = folder.options.classes
    names = {name_key(name) for name in declared} if isinstance(declared, list) else set()
    names.update(*(labels.unique() for labels in opinions))
    return {name for name in names - set(BOOLEANS) if not re.fullmatch(r"[-\d.]*", name)}


def _keys(values: pd.Series) -> pd.Series:
    return as_texts(values).fillna("").astype("str").str.casefold()


def _sampled_keys(values: pd.Series) -> pd.Series:
    return _keys(values.iloc[sample_rows(len(values), JUDGED_CELLS)])


def _is_same(keys: pd.Series, labels: pd.Series) -> bool:
    """Tell whether a column repeats the labels word for word, wherever there is one."""
    if len(keys) != len(labels):  # the reader of the labels says so
        return False
    is_filled = (labels != "").to_numpy()
    if not (keys.array[is_filled] == labels.array[is_filled]).all():
        return False
    return bool(labels[is_filled].value_counts().iloc[1:].sum() >= LEAST_EVIDENCE)


def _is_recoded(values: pd.Series, labels: pd.Series) -> bool:
    """Tell whether each value stands for one label and each label for one value, by any names."""
    cells, distinct = pd.factorize(values.iloc[labels.index])
    codes, names = pd.factorize(labels)
    if not 1 < len(names) <= len(labels) / 2 or len(distinct) > 2 * len(names) + 1:
        return False
    if not (names == "").any():  # a copy may have gaps that the labels do not
        codes, cells = codes[cells >= 0], cells[cells >= 0]
    counts = pd.crosstab(cells, codes).to_numpy()
    if not counts.size:
        return False
    # Two columns that are seldom set agree on most rows, so only the other rows are evidence.
    evidence = len(codes) - max(counts.sum(0).max(), counts.sum(1).max())
    disagreement = len(codes) - min(counts.max(0).sum(), counts.max(1).sum())
    return bool(evidence >= LEAST_EVIDENCE and disagreement <= SLIPS * evidence)
