"""Finds the columns of the items that hold labels, which must never be features."""

import re

import pandas as pd

from labelquorum.common.geometry import sample_rows
from labelquorum.data.items import BOOLEANS
from labelquorum.data.names import as_texts, name_key
from labelquorum.readers.folder import Folder
from labelquorum.readers.gold import read_truth
from labelquorum.readers.looks import JUDGED_CELLS, has_nested, words_of
from labelquorum.readers.tables import Table

LABEL_LIKE = re.compile(r"(.*[\W_])?(labels?|class|target|category|truth|gold)([\W_]id)?|y_true")
KIND_OF_THING = re.compile(r"(?!(true|actual|correct|gold|target|pred|label)).+ (class|category).*")
OPINION = re.compile(
    r"(.* )?(annotator|annotation|labell?er|rater|prediction|predicted)s?( .*)?"
    r"|(worker|coder|judge|reviewer|vote)( (id|name|\d+|[a-z]))?"
    r"|(label|gold|truth|target|class) (\d+|name|text|code|str|idx|index)|y pred"
)
AGREEMENT = 0.99  # of the rows, from which one column is a copy of another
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
    opinions, truth = _opinions(folder), _truth(folder)
    classes = _class_names(folder, opinions)
    for column in others:
        values = folder.items[column]
        if truth is not None and _is_copy(values, truth):
            found[column] = "copies of the truth"
        elif any(_is_copy(values, labels) for labels in opinions):
            found[column] = "copies of votes or gold"
        elif classes and values.dtype.kind not in "biufmM":
            distinct = _keys(values.dropna().head(JUDGED_CELLS)).unique()
            if len(distinct) > 1 and set(distinct) <= classes:
                found[column] = "filled with class names"
    return found


def _opinions(folder: Folder) -> list[pd.Series]:
    not_opinions = {name_key(name) for name in (folder.id_name, folder.options.truth) if name}
    names = [name for name in folder.label_columns if name_key(name) not in not_opinions]
    columns = [folder.items[name] for name in names if name in folder.items]
    return [_keys(column.iloc[sample_rows(len(column), JUDGED_CELLS)]) for column in columns]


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


def _is_copy(values: pd.Series, labels: pd.Series) -> bool:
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
    return bool(evidence >= LEAST_EVIDENCE and disagreement <= 2 * (1 - AGREEMENT) * evidence)
