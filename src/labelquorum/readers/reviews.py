"""Reads what a filled-in review says: its answers, and what its reviewer passed over."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from labelquorum.data.names import as_texts, class_key
from labelquorum.data.opinions import is_unnamed
from labelquorum.data.reviews import (
    CANNOT_TELL,
    CONFIRM,
    NEW_CLASS,
    SUGGESTIONS,
    parse_places,
    places,
)
from labelquorum.readers.joins import EXCERPT, FINGERPRINT
from labelquorum.readers.tables import Table

CONFIRMING = {CONFIRM, "okay", "confirm", "confirmed", "yes", "\N{CHECK MARK}"}
UNDECIDED = {CANNOT_TELL, "can't tell", "can\N{RIGHT SINGLE QUOTATION MARK}t tell", "cant tell"}
PICKED = ("typical", "doubtful")
LAST_ROWS = 3  # nobody stops so near the end, so if these are blank they were skipped


def is_review(table: Table) -> bool:
    return "label" in table and (FINGERPRINT in table or ("why" in table and "suggested" in table))


def for_joining(review: Table) -> Table:
    """Return the review with its texts cut to the excerpts by which they can find their items."""
    name = review.find("text")
    if name is None:
        return review
    excerpts = as_texts(review[name]).str[:EXCERPT]
    return replace(review, frame=review.frame.assign(**{name: excerpts}))


def spelt_out(review: Table, labels: pd.Series, classes: Collection[str]) -> pd.Series:
    """Return the `labels` with the suggestion in place of each word that confirms it.

    Such a word is a label itself if it is among the keys of the `classes`, or names a cluster.
    """
    if "suggested" not in review:
        return labels
    shown = pd.concat([as_texts(review[name]) for name in SUGGESTIONS if name in review])
    words = CONFIRMING - {*classes, *map(class_key, shown.dropna().unique())}
    suggested, keys = as_texts(review["suggested"]), labels.map(class_key, na_action="ignore")
    names_a_cluster = suggested.fillna("").map(is_unnamed).astype(bool) & (keys == "yes")
    return labels.mask(keys.isin(words) & ~names_a_cluster, suggested)


def new_classes(labels: pd.Series) -> pd.Series:
    """Return the name in each label that declares a class, as "new: refund" does."""
    return as_texts(labels.astype("str").str.extract(rf"(?is)^{NEW_CLASS}(.+)")[0])


def places_of(review: Table) -> pd.Series:
    """Return each row's place. An earlier version's review has none, and goes by its order."""
    if "place" in review or "why" not in review:
        return as_texts(review.frame.get(review.find("place"), pd.Series(index=review.frame.index)))
    contents = as_texts(review.frame.iloc[:, 0]).fillna("")
    is_drawn = (as_texts(review["why"]) == "random").to_numpy()
    return pd.Series(places(1, contents, is_drawn), review.frame.index, dtype=object)


@dataclass(frozen=True)
class Reviewed:
    """What the reviews show besides their answers."""

    round: int  # the last that was answered
    passed_over: np.ndarray  # the items that a person saw, and gave no class
    skipped: np.ndarray  # those of them that were to calibrate
    not_random: np.ndarray  # the items that are marked to calibrate, but must not
    caveats: list[str]
    left_typical: bool  # whether the last review stopped before it had shown every kind of item


def judge_reviews(rows: pd.DataFrame, answered: np.ndarray) -> Reviewed:
    """Judge the `rows` of all tables of gold, which include the blank rows of the reviews.

    `answered` are the items that have a class in the end.
    """
    calibrates, has_reply = rows.use == "calibrate", rows.label.notna()
    picked = rows.item[calibrates & has_reply & rows.why.isin(PICKED)].unique()
    not_random, caveats = [picked], []
    if len(picked):
        caveats.append(
            f"{len(picked):,} rows that the review picked are marked to calibrate. They are no "
            "random sample, so they train."
        )

    reached = _reached(rows)
    is_open = (rows.item >= 0) & ~rows.item.isin(answered)
    seen = is_open & (has_reply | rows.index.isin(reached.index))
    for (number, _), drawn in reached[reached.kind == "drawn"].groupby(["round", "review"]):
        fault = _fault_of_sample(drawn, answered) if drawn.use.eq("calibrate").any() else None
        if fault:
            not_random.append(drawn.item.to_numpy())
            caveats.append(
                f"The random rows of round {number} give no guarantee, and their answers train: "
                + fault
            )
    unfit = np.unique(np.concatenate(not_random)).astype(np.int64)
    skipped = np.setdiff1d(rows.item[seen & calibrates & ~rows.why.isin(PICKED)], unfit)
    if len(skipped):
        caveats.append(
            f"{len(skipped):,} random rows got no class. They may be the hard ones, so each "
            "guarantee counts them as errors."
        )
    passed_over = np.unique(rows.item[seen]).astype(np.int64)
    last_round = int(reached["round"].max()) if len(reached) else 0
    in_last_round = (parse_places(rows.place)["round"] == last_round).reindex(
        rows.index, fill_value=False
    )
    is_left = in_last_round & (rows.why == "typical") & is_open & ~rows.item.isin(passed_over)
    return Reviewed(
        last_round, passed_over, skipped.astype(np.int64), unfit, caveats, bool(is_left.any())
    )


def _reached(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each place down to the last reply, in each kind of row of each review."""
    asked = parse_places(rows.place).join(rows[["item", "label", "use"]])
    replies_first = asked.sort_values("label", kind="stable")
    asked = replies_first.drop_duplicates(["review", "kind", "number"])
    part = [asked.review, asked.kind]
    last_reply = asked.number.where(asked.label.notna()).groupby(part).transform("max")
    is_finished = asked.number.groupby(part).transform("max") - last_reply <= LAST_ROWS
    return asked[(asked.number <= last_reply) | is_finished]


def _fault_of_sample(drawn: pd.DataFrame, answered: np.ndarray) -> str | None:
    """Return why the answers to one review's random rows cannot calibrate, if they cannot."""
    missing = drawn.number.max() - len(drawn)
    if missing:
        return f"{missing:,} rows are missing from the file. Pass the out folder as gold too."
    blank = (drawn.item >= 0) & ~drawn.item.isin(answered)
    if blank.mean() > 0.5:
        return f"most were skipped. Where the suggestion is right, answer {CONFIRM}."
    return None
