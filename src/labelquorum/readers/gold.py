"""Merges all the gold of a run. A later answer corrects an earlier one."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from labelquorum.data.items import Items
from labelquorum.data.names import as_texts, class_key
from labelquorum.data.opinions import Opinions, class_indices, is_unnamed, known_classes
from labelquorum.data.reviews import CANNOT_TELL, NEW_CLASS
from labelquorum.errors import InputError, examples
from labelquorum.readers.folder import Folder
from labelquorum.readers.gold_tables import Declared, GoldReader
from labelquorum.readers.joins import fingerprints
from labelquorum.readers.labelled import NO_LABELS, merged
from labelquorum.readers.labels import check_labels, count_labels
from labelquorum.readers.reviews import (
    Reviewed,
    judge_reviews,
)
from labelquorum.readers.votes import NO_VOTES
from labelquorum.storage.given import COLUMNS_GIVEN
from labelquorum.storage.runs import Runs


@dataclass(frozen=True)
class Gold:
    """All the gold of a run, merged."""

    rows: pd.DataFrame  # the item, label and use of each item that has a label
    added: list[str]  # the labels from reviews that are none of the classes declared by name
    reviewed: Reviewed

    def with_added(self, declared: Declared) -> Declared:
        """Return the declared names or count, with room for the classes that reviewers added."""
        if isinstance(declared, list):
            return [*declared, *self.added]
        if declared and self.added:
            named = [label for label in self.rows.label.unique() if not is_unnamed(label)]
            trained = self.rows.label[self.rows.use == "train"].unique()
            return max(declared, len(set(map(class_key, [*named, *trained]))))
        return declared

    def note_in(self, opinions: Opinions) -> Opinions:
        """Return the `opinions` with what the reviews show besides their answers."""
        seen = self.reviewed
        return replace(
            opinions,
            round=seen.round,
            passed_over=seen.passed_over,
            skipped=seen.skipped,
            caveats=seen.caveats,
        )


def read_gold(folder: Folder, items: Items | None, declared: Declared) -> pd.DataFrame:
    """Return a row of item, label and use for each item that any table of gold labels."""
    return gather_gold(folder, items, declared).rows


def gather_gold(
    folder: Folder, items: Items | None, declared: Declared, votes: pd.DataFrame = NO_VOTES
) -> Gold:
    """Merge the gold of the tables and the out folders that the parameter `gold` names."""
    names = declared if isinstance(declared, list) else votes.label.unique()
    classes = {class_key(name) for name in names}
    reader = GoldReader(folder, items, classes, declared, votes)
    rows = reader.rows(folder.tables("gold"), folder.gold_outs.values())
    answers = _newest(folder, rows[rows.label.notna() & (rows.item >= 0)])
    answers = answers[~answers.undecided]
    reviewed = judge_reviews(rows, answers.item.unique())
    if not len(answers):
        return Gold(NO_LABELS, [], reviewed)
    added = _check_answers(folder, answers, classes, declared)
    answers = answers.assign(use=answers.use.mask(answers.item.isin(reviewed.not_random), "train"))
    return Gold(merged(folder, answers, "gold"), added, reviewed)


def given_gold(folder: Folder, items: Items, classes: list[str], out: str) -> pd.DataFrame:
    """Return the gold that `out` must remember: all but what lies among its own runs."""
    own, folder = Runs(out).folder.resolve(), copy(folder)
    folder.notes = []  # which the first reading has made
    tables = [
        table
        for table in folder.tables("gold")
        if not (table.path and table.path.resolve().is_relative_to(own / "runs"))
    ]
    others = [runs for runs in folder.gold_outs.values() if runs.folder.resolve() != own]
    rows = GoldReader(folder, items, set(map(class_key, classes)), classes).rows(tables, others)
    rows = rows[rows.item >= 0].sort_values(["age", "use"], kind="stable")  # the last one counts
    item = rows.item.to_numpy(np.int64)
    rows = rows.assign(
        id=as_texts(items.ids.iloc[item]).to_numpy(),
        fingerprint=fingerprints(items, item),
        label=rows.label.mask(rows.is_new, f"{NEW_CLASS} " + rows.label.astype("str")),
    )
    return rows[COLUMNS_GIVEN].astype("str").reset_index(drop=True)


def _newest(folder: Folder, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the newest rows on each item, so that a later answer corrects an earlier one."""
    ages = pd.Series(pd.factorize(rows.age, sort=True)[0], rows.index)
    is_newest = ages == ages.groupby(rows.item).transform("max")
    if is_newest.all():
        return rows
    keyed = rows.assign(key=rows.label.map(class_key))
    newest = pd.MultiIndex.from_frame(keyed[is_newest][["item", "key"]])
    agrees = pd.MultiIndex.from_frame(keyed[["item", "key"]]).isin(newest)
    if not agrees.all():
        ids = folder.ids.iloc[rows.item[~agrees].unique()]
        folder.notes.append(
            f"Later answers replace earlier ones for {len(ids):,} items ({examples(ids)})."
        )
    # A row that is corrected stays what it was: part of the random sample, or not.
    drawn = rows.item[~agrees & (rows.use == "calibrate")]
    return rows[agrees].assign(use=rows.use.mask(rows.item.isin(drawn), "calibrate"))


def _check_answers(
    folder: Folder, answers: pd.DataFrame, classes: set[str], declared: Declared
) -> list[str]:
    """Refuse the labels that are slips, and return those with which reviewers add a class."""
    where = ", ".join(answers.table.unique())
    meant = {*map(class_key, answers.label[answers.is_new]), class_key(folder.options.other or "")}
    unknown = answers[class_indices(answers.label, list(classes)) < 0]
    added = {class_key(label): label for label in unknown.label[unknown.may_add].unique()}
    if isinstance(declared, list):
        known_classes(unknown.label, [*declared, *added.values()], "gold")
    labels = answers.label[class_indices(answers.label, list(meant)) < 0]
    try:
        check_labels(labels, classes, where, trusted=True)
    except InputError as error:
        if not added:
            raise
        hint = f'In a review, answer "{CANNOT_TELL}", or "{NEW_CLASS} NAME" to add a class.'
        raise InputError(f"{error} {hint}") from error
    if not isinstance(declared, list):
        _check_same_classes(labels, classes, where)
    if classes and added:
        folder.notes.append(f"The answers add classes: {examples(added.values(), 12)}.")
    return sorted(added.values())


def _check_same_classes(labels: pd.Series, classes: set[str], where: str) -> None:
    found = {key for key in count_labels(labels) if not is_unnamed(key)}
    if len(found) > 1 and len(classes) > 1 and not found & classes:
        raise InputError(
            f"{where}: no label ({examples(sorted(found))}) is one that the votes use "
            f"({examples(sorted(classes))}). Name the classes alike in both, or declare them all."
        )
