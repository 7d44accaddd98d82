"""Turns rows of votes, gold and candidates into `Opinions`, and settles the classes."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from labelquorum.common.geometry import shares
from labelquorum.data.limits import MAX_CLASSES, MAX_DECODER_CELLS, MAX_SOURCES
from labelquorum.data.names import as_texts, name_key
from labelquorum.data.opinions import (
    Opinions,
    are_named,
    class_indices,
    encode_gold,
    is_unnamed,
    known_classes,
)
from labelquorum.data.rules import Rule
from labelquorum.data.votes import Votes
from labelquorum.errors import InputError, examples, refuse
from labelquorum.readers.candidates import encode_candidates

NO_VOTES = pd.DataFrame({"item": np.zeros(0, np.int64), "source": [], "label": []})


NO_GOLD = NO_VOTES.rename(columns={"source": "use"})


def long_form(wide: pd.DataFrame, items: np.ndarray) -> Iterator[pd.DataFrame]:
    """A column per source as rows of item, source and label. One column at a time, because most
    cells abstain and all of them together may not fit in memory."""
    sources = pd.CategoricalDtype([str(name) for name in wide.columns])
    for code, (_, column) in enumerate(wide.items()):
        source = pd.Categorical.from_codes(np.full(len(items), code), dtype=sources)
        yield pd.DataFrame({"item": items, "source": source, "label": as_texts(column).array})


def drop_abstentions(
    parts: Iterable[pd.DataFrame], abstain: list[str] | None, declared: Collection[str], where: str
) -> pd.DataFrame:
    """Empty cells and NaN abstain, and so do the values in `abstain`, by default -1."""
    silent = ({"nan"} if abstain else {"nan", "-1"}) - set(map(name_key, declared))
    silent |= set(map(name_key, abstain or []))
    found, kept = set(), []
    for votes in parts:
        codes, labels = pd.factorize(votes.label)
        found |= set(labels)
        kept.append(
            votes[np.array([name_key(label) not in silent for label in labels] + [False])[codes]]
        )
    if abstain is None and not declared and found == {"-1", "1"}:
        raise InputError(
            f"{where}: the labels are all 1 or -1, and -1 may be a class or an abstention. "
            "Declare the classes, or set abstain=-1 (or abstain=0 if -1 is a class)."
        )
    return pd.concat(kept or [NO_VOTES], ignore_index=True)


def settle_classes(
    declared: int | list[str] | None, labels: Iterable[str]
) -> tuple[list[str], bool]:
    """The class names, and whether the user gave any. `labels` are from votes, rules and gold."""
    if isinstance(declared, list):
        if len(declared) > MAX_CLASSES:
            raise InputError(
                f"there are {len(declared):,} classes, and the limit is {MAX_CLASSES:,}"
            )
        folded = [name_key(name) for name in declared]
        refuse({n for n in folded if folded.count(n) > 1}, "classes", "names occur more than once")
        return declared, True
    spellings = {name_key(label): label for label in sorted(labels, reverse=True)}
    names = list(spellings.values())
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"the votes and gold hold {len(names):,} labels ({examples(names)}), "
            f"and the limit is {MAX_CLASSES:,} classes"
        )
    if declared and len(names) > declared:
        raise InputError(
            f"classes={declared}, but the votes and gold hold {len(names)} labels: "
            f"{examples(sorted(names), 12)}. Declare the classes by name, and set "
            "unknown_votes=abstain to pass over the others."
        )
    if declared and names and set(names) <= (numbers := set(map(str, range(declared)))):
        names = list(numbers)
    names.sort(
        key=lambda name: (0, int(name), "") if name.lstrip("-").isdecimal() else (1, 0, name)
    )
    spare = [name for k in range(declared or 0) if (name := f"cluster_{k}") not in spellings]
    classes = (names + spare)[: declared or None]
    if len(classes) < 2:
        found = (
            f"the votes and gold hold one class only, {names[0]!r}"
            if names
            else "no votes or gold name any"
        )
        raise InputError(f"set classes, to a count or to names: {found}")
    return classes, are_named(classes)


def check_stray_votes(
    strays: Collection[str], classes: list[str], unknown: str, where: str
) -> None:
    if unknown == "error":
        remedy = "To count these as abstentions, set unknown_votes=abstain."
        refuse(strays, where, f"labels are not among the classes {examples(classes, 12)}", remedy)


def encode_votes(
    votes: pd.DataFrame, classes: list[str], ids: Sequence[object], unknown: str, where: str
) -> Votes:
    """Rows of item, source, label and perhaps probability, with no abstentions among them."""
    sources = pd.Categorical(votes.source)
    names = [str(name) for name in sources.categories]
    if len(names) > (limit := min(MAX_SOURCES, MAX_DECODER_CELLS // len(classes) ** 2)):
        raise InputError(
            f"{where} has {len(names):,} sources; {len(classes)} classes allow {limit:,}"
        )
    rows = votes.assign(
        source=sources.codes.astype(np.int64), label=class_indices(votes.label, classes)
    )
    check_stray_votes(votes.label[rows.label < 0].unique(), classes, unknown, where)
    rows = rows[rows.label >= 0].drop_duplicates()
    weights = (
        rows["probability"].fillna(1.0).to_numpy() if "probability" in rows else np.ones(len(rows))
    )
    keys, vote = np.unique(
        rows.item.to_numpy() * len(names) + rows.source.to_numpy(), return_inverse=True
    )
    item, source = np.divmod(keys, max(len(names), 1))

    def refuse_votes(bad: np.ndarray, what: str) -> None:
        refuse([f"{names[source[v]]} on id {ids[item[v]]}" for v in sorted(set(bad))], where, what)

    refuse_votes(vote[(weights < 0) | (weights > 1)], "probabilities are not from 0 to 1")
    probabilities, listed = (
        np.zeros((len(keys), len(classes)), kind) for kind in (np.float32, bool)
    )
    probabilities[vote, rows.label], listed[vote, rows.label] = weights, True
    left = 1 - probabilities.sum(1, keepdims=True)
    twice = vote[rows.duplicated(["item", "source", "label"])]
    refuse_votes(
        np.concatenate([np.flatnonzero(left < -0.02), twice]),
        "a source gives an item different votes, or probabilities that add up to more than 1",
    )
    partial = np.flatnonzero(left > 0)  # what is not assigned goes evenly to the other classes
    probabilities[partial] += left[partial] * shares(~listed[partial])
    encoded = Votes.build(names, len(ids), item, source, shares(probabilities))
    return encoded.where(encoded.probabilities.sum(1) > 0)


def gather_opinions(
    ids: Sequence[object],
    held_out: np.ndarray,
    declared: int | list[str] | None,
    votes: pd.DataFrame,
    gold: pd.DataFrame,
    *,
    descriptions: list[str] | None = None,
    candidates: pd.DataFrame = NO_GOLD,
    rules: Sequence[Rule] = (),
    unknown_votes: str = "error",
    where: str = "votes",
) -> Opinions:
    """`votes` as for `encode_votes`; `gold` has item, label and use, and `candidates` perhaps the
    columns of a form too. Held-out items lose all that would train."""
    training = gold[gold.use == "train"]
    labels = [label for rows in (votes, training, candidates) for label in rows.label.unique()]
    labels += [rule.label for rule in rules]
    labels += [label for label in gold.label.unique() if not is_unnamed(label)]
    classes, named = settle_classes(declared, labels)
    if (n_fitted := int((~held_out).sum())) < len(classes):
        raise InputError(
            f"there are more classes ({len(classes)}) than items to fit ({n_fitted} samples)"
        )
    encoded = encode_votes(votes, classes, ids, unknown_votes, where)
    trains = aside = None
    if len(candidates):
        indices = known_classes(candidates.label, classes, "candidates")
        sets = encode_candidates(candidates.assign(label=indices), len(classes), ids, "candidates")
        if sets.form == "p-box" and not isinstance(declared, list):
            words = [name for name in classes if not name.lstrip("-").isdecimal()]
            refuse(words, "candidates", "classes of a p-box have no order", "List them as classes.")
        calibrates = np.isin(sets.item, candidates.item[candidates.use != "train"])
        trains, aside = sets.where(~calibrates & ~held_out[sets.item]), sets.where(calibrates)
    return Opinions(
        classes,
        named,
        descriptions,
        encoded.where(~held_out[encoded.item]),
        np.where(held_out, -1, encode_gold(training, classes, len(ids), "gold")),
        encode_gold(gold[gold.use != "train"], classes, len(ids), "gold"),
        list(rules),
        trains,
        aside,
    )
