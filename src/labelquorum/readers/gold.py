"""Reads the gold and candidates, which a run may use, and the truth, which scores."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from labelquorum.common.seeds import derive_seed
from labelquorum.data.candidates import COLUMNS
from labelquorum.data.items import Items
from labelquorum.data.names import as_texts, class_key
from labelquorum.data.opinions import Opinions, class_indices, is_unnamed, known_classes
from labelquorum.data.reviews import CANNOT_TELL, NEW_CLASS
from labelquorum.errors import InputError, examples, refuse
from labelquorum.readers import exports
from labelquorum.readers.abstentions import SCALES, abstention_keys, ambiguous_minus_one
from labelquorum.readers.folder import Folder
from labelquorum.readers.joins import FINGERPRINT, fingerprints, item_rows
from labelquorum.readers.labels import check_labels, count_labels, is_placeholder
from labelquorum.readers.out_folder import tables_in
from labelquorum.readers.reviews import (
    UNDECIDED,
    Reviewed,
    for_joining,
    is_review,
    judge_reviews,
    new_classes,
    places_of,
    spelt_out,
)
from labelquorum.readers.tables import Table
from labelquorum.readers.votes import NO_VOTES, strict_numbers
from labelquorum.storage.given import COLUMNS_GIVEN
from labelquorum.storage.runs import Runs
from labelquorum.uncertainty.conformal import labels_needed

type Declared = int | list[str] | None  # the count or the names of the classes

NO_LABELS = NO_VOTES.rename(columns={"source": "use"})
SHARE_ASIDE, MOST_ASIDE = 0.05, 500  # of the items with candidates, to calibrate
NEWEST = "now"  # the age of the gold that this run is given, which sorts after every run's version
NO_ROWS = pd.DataFrame(
    {"item": np.zeros(0, np.int64)}
    | dict.fromkeys(["label", "use", "why", "place", "table", "age"], np.zeros(0, object))
    # The label says "cannot tell"; it says "new: NAME"; it may add a class without saying so.
    | dict.fromkeys(["undecided", "is_new", "may_add"], np.zeros(0, bool))
)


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


def labelled_rows(folder: Folder, table: Table, items: Items | None) -> pd.DataFrame:
    """Return the item, label and use of each row that has a label, under the table's index."""
    labels = _labels(folder, table)
    filled = labels.notna().to_numpy()
    rows = {"item": item_rows(folder, table, items, filled), "label": labels}
    return pd.DataFrame(rows | {"use": _uses(table, filled)})[filled]


def _labels(folder: Folder, table: Table) -> pd.Series:
    answer = exports.answer_column(table, list(folder.items.frame)) or "label"
    return exports.accepted_answers(table, answer).astype(object)


def _uses(table: Table, filled: np.ndarray) -> pd.Series | str:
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
    return _merged(folder, pd.concat(parts), "truth") if parts else NO_LABELS


def read_gold(folder: Folder, items: Items | None, declared: Declared) -> pd.DataFrame:
    """Return a row of item, label and use for each item that any table of gold labels."""
    return gather_gold(folder, items, declared).rows


def gather_gold(
    folder: Folder, items: Items | None, declared: Declared, votes: pd.DataFrame = NO_VOTES
) -> Gold:
    """Merge the gold of the tables and the out folders that the parameter `gold` names."""
    names = declared if isinstance(declared, list) else votes.label.unique()
    classes = {class_key(name) for name in names}
    reader = _Reader(folder, items, classes, declared, votes)
    rows = reader.rows(folder.tables("gold"), folder.gold_outs.values())
    answers = _newest(folder, rows[rows.label.notna() & (rows.item >= 0)])
    answers = answers[~answers.undecided]
    reviewed = judge_reviews(rows, answers.item.unique())
    if not len(answers):
        return Gold(NO_LABELS, [], reviewed)
    added = _check_answers(folder, answers, classes, declared)
    answers = answers.assign(use=answers.use.mask(answers.item.isin(reviewed.not_random), "train"))
    return Gold(_merged(folder, answers, "gold"), added, reviewed)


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
    rows = _Reader(folder, items, set(map(class_key, classes)), classes).rows(tables, others)
    rows = rows[rows.item >= 0].sort_values(["age", "use"], kind="stable")  # the last one counts
    item = rows.item.to_numpy(np.int64)
    rows = rows.assign(
        id=as_texts(items.ids.iloc[item]).to_numpy(),
        fingerprint=fingerprints(items, item),
        label=rows.label.mask(rows.is_new, f"{NEW_CLASS} " + rows.label.astype("str")),
    )
    return rows[COLUMNS_GIVEN].astype("str").reset_index(drop=True)


@dataclass(frozen=True)
class _Reader:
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
        labels = spelt_out(table, _labels(self.folder, table), self.classes)
        filled, new = labels.notna().to_numpy(), new_classes(labels)
        new = new.where(class_indices(labels, list(self.classes)) < 0)
        item = item_rows(self.folder, for_joining(table), self.items, None, filled & must_match)
        return pd.DataFrame({"item": item, "label": labels.mask(new.notna(), new)}).assign(
            use=_uses(table, filled),
            why=as_texts(table["why"]) if "why" in table else None,
            place=places_of(table),
            is_new=new.notna(),
            may_add=True,
        )


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([NO_ROWS, *filter(len, parts)], ignore_index=True)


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


def _merged(folder: Folder, rows: pd.DataFrame, role: str) -> pd.DataFrame:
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
