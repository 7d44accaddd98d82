"""What a run leads with, in the console and in the report: how good the labels are, how many can
be shipped, and the one thing to do next."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from labelquorum.reporting.wording import counted, percent
from labelquorum.review.progress import NEXT_LABELS
from labelquorum.uncertainty.acceptance import explain_acceptance

POOR = 0.7  # an accuracy under which more checking is no use, and the labels must improve
NEARLY_ALL, MOST = 0.95, 0.5  # of the model's labels, accepted
AMPLE_GOLD = 4  # times the least that a guarantee takes


@dataclass(frozen=True)
class Headline:
    question: str
    answer: str
    details: list[str]


def headlines(
    scores: dict[str, Any], classes: pd.DataFrame, review: pd.DataFrame, out: str | None = None
) -> list[Headline]:
    """Return the three headlines, from a run's metrics and tables, and its `out` if known."""
    found = quality(scores)
    return [
        replace(found, details=[*found.details, *movement(scores)]),
        shipping(scores, int(classes["items"].sum())),
        next_step(scores, scores["named"], review, out),
    ]


def known_accuracy(scores: dict[str, Any]) -> float | None:
    """Return the accuracy that the run leads with, if anything measures one."""
    fitted = scores.get("fitted", {}).get("result", {})
    return fitted.get("accuracy", scores.get("accuracy", scores.get("estimated_accuracy")))


def quality(scores: dict[str, Any]) -> Headline:
    question, accuracy = "How good are the labels?", known_accuracy(scores)
    if accuracy is None:
        return Headline(
            question,
            "Not measured yet",
            [
                "Nobody has checked a random sample. The model's own guess is that "
                f"{percent(scores['mean_confidence'])} of its labels are right, and such a guess "
                "can be far too high."
            ],
        )
    checked, answers = scores["checked_items"], scores["acceptance"]["answers"]
    if "accuracy" not in scores:
        lower, upper = (percent(scores[f"estimated_accuracy_{end}"]) for end in ("lower", "upper"))
        details = [
            f"Likely between {lower} and {upper} of the model's labels, by "
            f"{counted(checked, 'random row')} that people checked. The "
            f"{counted(answers, 'answer')} that people gave are delivered as they gave them."
        ]
        return Headline(question, f"About {percent(accuracy)} are right", details)
    details = [f"Against the truth that you gave for {counted(checked, 'item')}."]
    if scores["scored_on"] == "held_out" and scores["fitted"]["result"]:
        held_out = percent(scores["accuracy"], 1)
        details.append(f"On the items that were held out of training, it is {held_out}.")
    return Headline(question, f"{percent(accuracy, 1)} are right", details)


def movement(scores: dict[str, Any]) -> list[str]:
    """Return a sentence on the change since the last round, by the best measure that both have."""
    progress, fitted = scores["progress"], scores.get("fitted", {}).get("result", {})
    before = progress["last_round"]
    if not before:
        return []
    start = f"With {counted(before['added_answers'], 'more answer')} than in the last round,"
    if "accuracy" in before and fitted:
        old, new = percent(before["accuracy"], 1), percent(fitted["accuracy"], 1)
        return [f"{start} the accuracy went from {old} to {new}."]
    if "estimated_accuracy" in before and "estimated_accuracy" in scores:
        old, new = percent(before["estimated_accuracy"]), percent(scores["estimated_accuracy"])
        rows = counted(progress["checked_rows"], "random row")
        return [f"{start} the accuracy on the same {rows} went from {old} to {new}."]
    old, new = percent(before["mean_confidence"]), percent(scores["mean_confidence"])
    return [f"{start} the model's own guess at its accuracy went from {old} to {new}."]


def outlook(progress: dict[str, Any]) -> str:
    lower, upper = (100 * progress[f"expected_gain_{end}"] for end in ("lower", "upper"))
    digits = 0 if lower >= 1 else 1
    gain = (
        f"{lower:.{digits}f} to {upper:.{digits}f} points" if upper >= 0.5 else "under half a point"
    )
    return f"The next {NEXT_LABELS} labels that train are likely to gain {gain}."


def shipping(scores: dict[str, Any], n_items: int) -> Headline:
    found = scores["acceptance"]
    details = [*explain_acceptance(found), *scores["caveats"]]
    if found["answers"]:
        details.insert(0, f"People have answered {found['answers']:,}.")
    if found["accepted"] > found["answers"]:
        flag = f"Run with --accept {found['level']} to mark them."
        details.append("The column accepted marks them." if found["marked"] else flag)
    count = f"{found['accepted']:,} of {n_items:,}" if found["accepted"] else "None yet"
    return Headline("How many can be shipped?", count, details)


def next_step(
    scores: dict[str, Any], named: bool, review: pd.DataFrame, out: str | None
) -> Headline:
    action, reason, takes_review = _advice(scores, named)
    if not takes_review:
        return Headline("What next?", action, [reason, outlook(scores["progress"])])
    how = "Run again with --review 100 to get rows to answer."
    if len(review):
        place = f"{out.rstrip('/')}/latest/review.xlsx" if out else "review.xlsx, beside this page,"
        gold = shlex.quote(out) if out else "set to the same folder as --out."
        how = (
            f"Answer the {counted(len(review), 'row')} of {place} from the top. "
            f"Then run the same command with --gold {gold}"
        )
    return Headline("What next?", action, [reason, outlook(scores["progress"]), how])


def _advice(scores: dict[str, Any], named: bool) -> tuple[str, str, bool]:
    """Return what to do, why, and whether a review is the way to do it."""
    found, accuracy = scores["acceptance"], known_accuracy(scores)
    level, kinds = f"{100 * found['level']:g}%", found["items"].values()
    unanswered, accepted = (
        sum(kind["items"] for kind in kinds),
        found["accepted"] - found["answers"],
    )
    gold = min((kind["labels"] for kind in kinds), default=0)
    if not named:
        return "Name the classes", "They are still groups of similar items, with no names.", True
    if accepted == unanswered:
        return "Ship the labels", f"They meet the level of {level}, and need no review.", False
    if accepted >= NEARLY_ALL * unanswered:
        rest = counted(unanswered - accepted, "item")
        return "Ship the accepted labels", f"That leaves only {rest} for a person.", True
    if accepted >= MOST * unanswered:
        reason = "Each answer on the others also teaches the model, so that more get accepted."
        return "Ship the accepted labels, and review the rest", reason, True
    if accuracy is not None and accuracy < POOR:
        reason = (
            "Too many labels are wrong to ship them. If the report shows two classes often taken "
            "for each other, merge them or describe them better."
        )
        return "Improve the labels first", reason, True
    if accuracy is None and scores["mean_confidence"] < POOR:
        reason = "Even by its own guess, the model gets too many wrong to ship its labels."
        return "Teach the model", reason, True
    if accuracy is None:
        reason = "Sources can agree and all be wrong. The review's random rows would show that."
        return "Measure the accuracy", reason, True
    if gold < AMPLE_GOLD * found["labels_needed"] and accuracy > found["level"] - 0.1:
        reason = f"The labels look good, but too few random rows are checked to vouch for {level}."
        return "Check more random rows", reason, True
    reason = f"Most labels are right, but too few are sure enough for {level}."
    return "Review another round", reason, True
