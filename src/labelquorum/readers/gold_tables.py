"""Reads each table of gold, be it a column, a file, a review or an out folder, into one form."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from labelquorum.data.items import Items
from labelquorum.data.names import as_texts, class_key
from labelquorum.data.opinions import class_indices
from labelquorum.errors import InputError, refuse
from labelquorum.readers.abstentions import SCALES, abstention_keys, ambiguous_minus_one
from labelquorum.readers.folder import Folder
from labelquorum.readers.joins import FINGERPRINT, item_rows
from labelquorum.readers.labelled import labelled_rows, labels_of, uses_of
from labelquorum.readers.labels import count_labels, is_placeholder
from labelquorum.readers.out_folder import tables_in
from labelquorum.readers.reviews import (
    UNDECIDED,
    for_joining,
    is_review,
    new_classes,
    places_of,
    spelt_out,
)
from labelquorum.readers.tables import Table
from labelquorum.readers.votes import NO_VOTES
from labelquorum.storage.runs import Runs

type Declared = int | list[str] | None  # the count or the names of the classes

NEWEST = "now"  # the age of the gold that this run is given, which sorts after every run's version
NO_ROWS = pd.DataFrame(
    {"item": np.zeros(0, np.int64)}
    | dict.fromkeys(["label", "use", "why", "place", "table", "age"], np.zeros(0, object))
    # The label says "cannot tell"; it says "new: NAME"; it may add a class without saying so.
    | dict.fromkeys(["undecided", "is_new", "may_add"], np.zeros(0, bool))
)


@dataclass(frozen=True)
class GoldReader:
    """Reads tables of gold into rows like `NO_ROWS`. A review's blank rows are among them."""

    folder: Folder
    items: Items | None
    classes: set[str]  # the keys of those that are known beforehand
    declared: Declared
    votes: pd.DataFrame = field(default_factory=NO_VOTES.copy)

    def rows(self, tables: list[Table], outs: Iterable[Runs]) -> pd.DataFrame:
        parts = [self._of_table(table, NEWEST, must_match=True) for table in tables]
        parts += [self._of_out(runs) for runs in outs]
        return _joined(parts)

    def _of_out(self, runs: Runs) -> pd.DataFrame:
        """An answer whose item has left the data stays in its file, and stops no run."""
        tables = tables_in(runs, self.folder, self.classes)
        rows = _joined([self._of_table(table, age, must_match=False) for table, age in tables])
        found = rows.item[rows.label.notna()]
        n_found, n_gone = found[found >= 0].nunique(), int((found < 0).sum())
        if n_gone and not n_found:
            raise InputError(
                f"gold: none of the {n_gone:,} answers in {runs.out} is about any of these items. "
                "Use the data and the columns that they were given for, or another out."
            )
        note = f"{runs.out} holds answers for {n_found:,} items" if n_found else ""
        gone = f", and {n_gone:,} more whose items are no longer in the data" if n_gone else ""
        self.folder.notes.append(f"{note}{gone}." if note else f"{runs.out} holds no answers yet.")
        return rows.assign(may_add=True)

    def _of_table(self, table: Table, age: pd.Series | str, must_match: bool) -> pd.DataFrame:
        if is_review(table) or not must_match:
            rows = self._of_review(table, must_match)
        else:
            rows = labelled_rows(self.folder, table, self.items)
            rows = rows.assign(why=None, place=None, is_new=False, may_add=False)
        filled = rows[rows.label.notna()]
        _check_review_fits(self.folder, table, filled, self.votes)
        silent = _silent_keys(self.folder, table, filled, self.classes, self.declared)
        return rows.assign(
            label=rows.label.where(class_indices(rows.label, list(silent)) < 0),
            undecided=class_indices(rows.label, list(UNDECIDED - self.classes)) >= 0,
            table=table.name,
            age=age[rows.index] if isinstance(age, pd.Series) else age,
        ).dropna(subset=["label", "place"], how="all")

    def _of_review(self, table: Table, must_match: bool) -> pd.DataFrame:
        labels = spelt_out(table, labels_of(self.folder, table), self.classes)
        filled, new = labels.notna().to_numpy(), new_classes(labels)
        new = new.where(class_indices(labels, list(self.classes)) < 0)
        item = item_rows(self.folder, for_joining(table), self.items, None, filled & must_match)
        return pd.DataFrame({"item": item, "label": labels.mask(new.notna(), new)}).assign(
            use=uses_of(table, filled),
            why=as_texts(table["why"]) if "why" in table else None,
            place=places_of(table),
            is_new=new.notna(),
            may_add=True,
        )


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([NO_ROWS, *filter(len, parts)], ignore_index=True)


def _silent_keys(
    folder: Folder,
    table: Table,
    rows: pd.DataFrame,
    classes: set[str],
    declared: Declared,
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
