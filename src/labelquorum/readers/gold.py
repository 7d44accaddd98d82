"""Reads the gold and candidates, which a run may use, and the truth, which scores."""

import numpy as np
import pandas as pd

from labelquorum.common.seeds import derive_seed
from labelquorum.data.candidates import COLUMNS
from labelquorum.data.items import Items
from labelquorum.data.names import as_texts, class_key
from labelquorum.data.opinions import class_indices, is_unnamed, known_classes
from labelquorum.errors import InputError, examples, refuse
from labelquorum.readers import exports
from labelquorum.readers.abstentions import SCALES, abstention_keys, ambiguous_minus_one
from labelquorum.readers.folder import Folder
from labelquorum.readers.joins import FINGERPRINT, item_rows
from labelquorum.readers.labels import check_labels, count_labels, is_placeholder
from labelquorum.readers.tables import Table
from labelquorum.readers.votes import NO_VOTES, strict_numbers
from labelquorum.uncertainty.conformal import labels_needed

NO_LABELS = NO_VOTES.rename(columns={"source": "use"})
SHARE_ASIDE, MOST_ASIDE = 0.05, 500  # of the items with candidates, to calibrate


def labelled_rows(folder: Folder, table: Table, items: Items | None) -> pd.DataFrame:
    """Return the item, label and use of each row that has a label, under the table's index."""
    answer = exports.answer_column(table, list(folder.items.frame)) or "label"
    labels = exports.accepted_answers(table, answer).astype(object)
    filled = labels.notna().to_numpy()
    use = as_texts(table["use"]).str.lower().fillna("train") if "use" in table else "train"
    rows = {"item": item_rows(folder, table, items, filled), "label": labels, "use": use}
    labelled = pd.DataFrame(rows)[filled]
    refuse(set(labelled.use) - {"train", "calibrate"}, table.name, "use must be train or calibrate")
    return labelled


def read_truth(folder: Folder, items: Items | None = None) -> pd.DataFrame:
    """Return a row of item and label for each item whose truth is known."""
    parts = [
        labelled_rows(folder, table, items).assign(table=table.name)
        for table in folder.tables("truth")
    ]
    return _merged(folder, parts, "truth")


def read_gold(
    folder: Folder,
    items: Items | None,
    declared: int | list[str] | None,
    votes: pd.DataFrame = NO_VOTES,
) -> pd.DataFrame:
    """Return a row of item, label and use for each item that any table of gold labels."""
    is_named = isinstance(declared, list)
    names = declared if isinstance(declared, list) else votes.label.unique()
    classes = {class_key(name) for name in names}
    parts = []
    for table in folder.tables("gold"):
        rows = labelled_rows(folder, table, items)
        _check_review_fits(folder, table, rows, votes)
        silent = _silent_keys(folder, table, rows, classes, declared)
        rows = rows[class_indices(rows.label, list(silent)) < 0]
        parts.append(rows.assign(table=table.name))
    if not parts:
        return NO_LABELS
    gold = pd.concat(parts)
    where = ", ".join(gold.table.unique())
    if is_named:
        known_classes(gold.label, list(names), "gold")
    else:
        labels = gold.label[gold.label.map(class_key) != class_key(folder.options.other or "")]
        check_labels(labels, classes, where, trusted=True)
        _check_same_classes(labels, classes, where)
    return _merged(folder, parts, "gold")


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


def _silent_keys(
    folder: Folder,
    table: Table,
    rows: pd.DataFrame,
    classes: set[str],
    declared: int | list[str] | None,
) -> set[str]:
    """Return the keys of the labels that mean no label. A value in `abstain` does so only if it is
    a placeholder: 0 may be a rule's silence, and yet a class in the gold."""
    abstain, counts = folder.options.abstain, count_labels(rows.label)
    named = abstention_keys(abstain, classes)
    silent = ({"nan", "-1"} | set(filter(is_placeholder, named))) - classes
    found = counts.keys() - (silent - {"-1"})
    if classes or (abstain and "-1" in named):
        return silent
    if "-2" in found or (found in SCALES and len(found) == declared):
        return silent - {"-1"}
    fills_the_gaps = len(rows) == len(folder.items) and 2 * counts.get("-1", 0) > len(rows)
    if found == SCALES[0] or (found in SCALES and not fills_the_gaps and declared != 2):
        raise ambiguous_minus_one(found, table.name)
    return silent


def _check_same_classes(labels: pd.Series, classes: set[str], where: str) -> None:
    found = {key for key in count_labels(labels) if not is_unnamed(key)}
    if len(found) > 1 and len(classes) > 1 and not found & classes:
        raise InputError(
            f"{where}: no label ({examples(sorted(found))}) is one that the votes use "
            f"({examples(sorted(classes))}). Name the classes alike in both, or declare them all."
        )


def _check_review_fits(
    folder: Folder, table: Table, rows: pd.DataFrame, votes: pd.DataFrame
) -> None:
    """Refuse a review that only has row numbers, if the votes on those rows have changed."""
    has_content = FINGERPRINT in table or "text" in table
    if has_content or folder.id_name or "majority_vote" not in table:
        return
    cast = votes[votes.item.isin(rows.item)]
    cast = set(zip(cast.item, cast.label.map(class_key), strict=True))
    voted_for = count_labels(votes.label)
    majority = as_texts(table["majority_vote"])[rows.index].fillna("").map(class_key)
    refuse(
        [
            item
            for item, label in zip(rows.item, majority, strict=True)
            if label in voted_for and (item, label) not in cast
        ],
        table.name,
        "its ids are row numbers, and rows seem to have moved: they lack their majority_vote",
        "Use it with the table that it was made from, and add new rows at the end. If no row has "
        "moved, delete its column majority_vote.",
    )


def _merged(folder: Folder, parts: list[pd.DataFrame], role: str) -> pd.DataFrame:
    """Return one row per item, and refuse conflicts. A label that trains cannot calibrate too."""
    if not parts:
        return NO_LABELS
    rows = pd.concat(parts, ignore_index=True).sort_values("use", ascending=False, kind="stable")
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
    return rows.drop_duplicates("item").drop(columns="table")
