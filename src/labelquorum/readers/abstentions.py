"""Decides which votes abstain. The hard case is -1, which is Snorkel's abstention and also the
negative end of many scales."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from labelquorum.data.names import as_text, class_key
from labelquorum.errors import InputError

SCALES = ({"-1", "1"}, {"-1", "0", "1"})  # in which -1 may have either meaning
SAMPLED_ITEMS = 20_000


def abstention_keys(abstain: list[str] | None, classes: Collection[str]) -> set[str]:
    """Return the keys of the labels that abstain: NaN, and those in `abstain` or else -1.

    NaN and -1 do not if they are among the keys of `classes`.
    """
    by_default = {"nan"} if abstain else {"nan", "-1"}
    named = {class_key(as_text(value) or "") for value in abstain or []}
    return (by_default - set(classes)) | named


def without_abstentions(rows: pd.DataFrame, silent: Collection[str]) -> pd.DataFrame:
    """Drop the rows whose categorical `label` is empty, or has its key in `silent`."""
    labels = rows.label.cat
    speaks = [class_key(label) not in silent for label in labels.categories]
    return rows[np.array([*speaks, False])[labels.codes]]


def minus_one_is_a_class(parts: list[pd.DataFrame], count: int | None, where: str) -> bool:
    """Tell what -1 means in votes when no option says it, and refuse if it could mean either.

    `count` is the declared number of classes, if any.
    """
    found = {class_key(label) for part in parts for label in part.label.dropna().unique()}
    found.discard("nan")
    if found not in SCALES:
        return "-2" in found
    if "0" in found and (count == 2 or not _looks_like_a_scale(parts)):
        return False
    if "0" in found and count == 3:
        return True
    raise ambiguous_minus_one(found, where)


def ambiguous_minus_one(found: Collection[str], where: str) -> InputError:
    scale = sorted(found, key=int)
    return InputError(
        f"{where}: the labels are all {' or '.join(scale[::-1])}, and -1 may be a class or an "
        f"abstention. Declare the classes (classes={'+'.join(scale)}), or set abstain=-1."
    )


def _looks_like_a_scale(parts: list[pd.DataFrame]) -> bool:
    """Tell votes of -1, 0 and 1 from a Snorkel matrix. That has no empty cell, and its sources
    either keep to one class each or abstain without regard to each other."""
    step = 1 + max(part.item.max() for part in parts if len(part)) // SAMPLED_ITEMS
    votes = pd.concat([part[part.item % step == 0].dropna(subset="label") for part in parts])
    votes = votes.assign(label=votes.label.map(class_key))
    n_sources = votes.source.nunique()
    if n_sources == 1 or len(votes) < n_sources * votes.item.nunique():
        return True
    if (votes.groupby("source").label.nunique() == 3).mean() <= 0.5:
        return False
    negative = votes.label == "-1"
    surprise = negative - negative.groupby(votes.source).transform("mean")
    alone = (surprise**2).sum()
    together = (surprise.groupby(votes.item).sum() ** 2).sum() - alone
    correlation = together / (alone * (n_sources - 1))
    n_pairs = len(votes) * (n_sources - 1) / 2
    return bool(correlation > max(0.1, 3 / np.sqrt(n_pairs)))
