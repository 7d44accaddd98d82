"""The class for items that fit no other, and the source that votes for it where no rule fires."""

from dataclasses import replace

import numpy as np

from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Votes

OTHERWISE = "(no rule fires)"


def place_of_other(opinions: Opinions) -> int | None:
    return None if opinions.other is None else opinions.classes.index(opinions.other)


def classes_without_rules(opinions: Opinions) -> list[str]:
    """Return the classes that no source can vote for, if every source is a rule for one class."""
    if not opinions.votes.are_rules or opinions.candidates:
        return []
    ruled = {opinions.classes[k] for k in np.unique(opinions.votes.labels)}
    ruled |= {rule.label for rule in opinions.rules}
    return [name for name in opinions.classes if name not in ruled]


def with_otherwise(opinions: Opinions, held_out: np.ndarray) -> Opinions:
    """Add a source that votes for `other` on the fitted items that no rule fires on.

    That needs every source to be a rule, and every class but `other` to have one. Rules for just
    one of two classes leave the second to be `other`, without being told.
    """
    votes, classes, other = opinions.votes, opinions.classes, opinions.other
    left = classes_without_rules(opinions)
    if other is None and len(classes) == 2 and left:
        (other,) = left
    is_complete = len(votes.voted) == (~held_out).sum()
    if other is None or not votes.are_rules or set(left) - {other} or is_complete:
        return opinions
    completed = completed_votes(votes, classes.index(other))
    return replace(opinions, votes=completed.where(~held_out[completed.item]), other=other)


def completed_votes(votes: Votes, other: int) -> Votes:
    """Return the votes, and one for the class `other` on each item that has none."""
    item = np.flatnonzero(np.diff(votes.starts) == 0)
    probabilities = np.zeros((len(item), votes.n_classes), np.float32)
    probabilities[:, other] = 1
    return votes.join(Votes([OTHERWISE], votes.n_items, item, np.zeros_like(item), probabilities))
