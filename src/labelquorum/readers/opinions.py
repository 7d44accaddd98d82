"""Gathers the classes, votes, rules, gold and candidates of a run's input as `Opinions`."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from labelquorum.data.candidates import Candidates
from labelquorum.data.items import Items
from labelquorum.data.limits import MAX_CLASSES
from labelquorum.data.names import INTEGER, as_text, as_texts, class_key
from labelquorum.data.opinions import (
    Opinions,
    are_named,
    encode_gold,
    is_unnamed,
    known_classes,
    with_clusters,
)
from labelquorum.data.other import OTHERWISE, classes_without_rules, with_otherwise
from labelquorum.data.rules import Rule
from labelquorum.errors import InputError, examples, refuse
from labelquorum.readers.candidates import encode_candidates
from labelquorum.readers.folder import Folder
from labelquorum.readers.gold import gather_gold
from labelquorum.readers.labelled import read_candidates
from labelquorum.readers.labels import check_labels, count_labels
from labelquorum.readers.options import AUTO
from labelquorum.readers.rules import rules_of
from labelquorum.readers.votes import encode_votes, read_votes


def read_opinions(folder: Folder, items: Items) -> Opinions:
    """Read all that the user knows of the items. Held-out items lose whatever would train."""
    declared, descriptions = _declared_classes(folder)
    is_named, other = isinstance(declared, list), as_text(folder.options.other)
    # Its labels need no declaring. But -1 abstains, unless it is listed among the classes.
    expected = [other] if other and class_key(other) != "-1" else []
    allowed = _with_other(declared, *expected) if isinstance(declared, list) else declared
    rules = [replace(rule, label=as_text(rule.label) or rule.label) for rule in rules_of(folder)]
    rule_labels = [rule.label for rule in rules]
    votes, where = read_votes(folder, items, allowed, rule_labels)
    if not is_named:
        check_labels(votes.label, set(map(class_key, [*rule_labels, *expected])), where)
    votes = _with_rules(votes, rules, items)
    gathered = gather_gold(folder, items, allowed, votes)
    gold, declared = gathered.rows, gathered.with_added(declared)
    descriptions = descriptions and [*descriptions, *gathered.added]
    candidates = read_candidates(folder, items, gold)
    if not is_named:
        known = {*count_labels(votes.label), *map(class_key, expected)}
        check_labels(candidates.label, known, "candidates", trusted=True)

    trains = gold.use == "train"
    labels = [*votes.label.unique(), *rule_labels, *candidates.label.unique()]
    labels += list(gold.label[trains].unique())
    labels += [label for label in gold.label.unique() if not is_unnamed(label)]
    is_open = declared is None and not len(votes) and not rules and not len(candidates)
    may_lack_classes = gathered.reviewed.left_typical or _names_too_few(gold.label, other)
    is_open = is_open and (folder.options.classes == AUTO or may_lack_classes)
    if is_open and folder.options.classes != AUTO and not len(gold) and folder.tables("votes"):
        raise InputError(f"{where} holds no vote. To find the classes without any, leave it out.")
    if is_open:
        classes = with_clusters(_in_order(_besides(other, gold.label.unique())), 2)
    else:
        classes = (
            declared if isinstance(declared, list) else _found_classes(labels, declared, other)
        )
    named = is_named or are_named(classes)
    if other:
        classes = _with_other(classes, other)
        descriptions = descriptions and [*descriptions, other][: len(classes)]
    held_out = items.held_out
    if (~held_out).sum() < len(classes):
        raise InputError(
            f"there are more classes ({len(classes)}) than items to fit "
            f"({(~held_out).sum()} samples)"
        )
    encoded = encode_votes(folder, votes, classes, where)
    spellings = {class_key(name): name for name in classes}
    opinions = Opinions(
        classes,
        named,
        descriptions,
        encoded.where(~held_out[encoded.item]),
        np.where(held_out, -1, encode_gold(gold[trains], classes, len(items), "gold")),
        encode_gold(gold[~trains], classes, len(items), "gold"),
        [replace(rule, label=spellings.get(class_key(rule.label), rule.label)) for rule in rules],
        *_split_candidates(candidates, classes, items, is_named),
        other=other and spellings[class_key(other)],
        is_open=is_open,
    )
    opinions = with_otherwise(gathered.note_in(opinions), held_out)
    folder.notes += _notes_on_rules(opinions)
    return opinions


def _besides(other: str | None, labels: Iterable[str]) -> list[str]:
    return [label for label in labels if not other or class_key(label) != class_key(other)]


def _with_other(classes: list[str], other: str | None = None) -> list[str]:
    """Return the classes, and then `other` unless it is one of them."""
    is_new = other and class_key(other) not in map(class_key, classes)
    return [*classes, other] if other and is_new else classes


def _notes_on_rules(opinions: Opinions) -> list[str]:
    """Say what becomes of the items on which no rule fires, where a class has no rule."""
    if OTHERWISE in opinions.votes.names:
        return [f"Where no rule fires, the source {OTHERWISE} votes for {opinions.other!r}."]
    has_gold = {opinions.classes[k] for k in np.unique(opinions.gold) if k >= 0}
    left = [name for name in classes_without_rules(opinions) if name not in has_gold]
    if opinions.other or len(left) != 1:
        return []
    return [f"No rule votes for {left[0]!r}. Set other to it, to give it what no rule fires on."]


def _names_too_few(gold: pd.Series, other: str | None) -> bool:
    """Tell whether the gold cannot be meant to list all classes: it has fewer than two, or it still
    speaks of clusters."""
    names = _with_other(_in_order(gold.unique()), other)
    return len(names) < 2 or any(map(is_unnamed, names))


def _declared_classes(folder: Folder) -> tuple[int | list[str] | None, list[str] | None]:
    """Return the count or the names that the user declared, and a description of each name."""
    given = folder.options.classes or (10 if folder.is_sample else None)
    if given == AUTO:
        return None, None
    if isinstance(given, int):
        return given, None
    if isinstance(given, list) and "classes" not in (folder.given or {}):
        table, names = None, as_texts(pd.Series(given))
    else:
        table = folder.read(given) if isinstance(given, str) else folder.table("classes")
        if table is None:
            return None, None
        names = as_texts(table["name"])
        refuse(np.flatnonzero(names.isna()) + 1, table.name, "rows have no name")
        if not 2 <= len(names) <= MAX_CLASSES:
            raise InputError(
                f"{table.name} must name at least 2 classes, and the limit is {MAX_CLASSES:,}"
            )
    counts = Counter(map(class_key, names))
    refuse([name for name in counts if counts[name] > 1], "classes", "names occur more than once")
    if table is None or "description" not in table:
        return names.tolist(), names.tolist()
    return names.tolist(), as_texts(table["description"]).fillna(names).tolist()


def _in_order(labels: Iterable[str]) -> list[str]:
    """Return one spelling of each label, numbers first."""
    # The last spelling stays. macOS may store a review's accents as characters of their own.
    ranked = sorted(sorted(labels, reverse=True), key=partial(unicodedata.is_normalized, "NFC"))
    spellings = {class_key(label): label for label in ranked}
    integers = sorted(filter(INTEGER.fullmatch, spellings), key=int)
    words = sorted(spellings[key] for key in spellings.keys() - integers)
    return [spellings[key] for key in integers] + words


def _found_classes(labels: Iterable[str], count: int | None, other: str | None) -> list[str]:
    """Return the labels but `other` in order, and then unnamed clusters up to `count`."""
    names = _in_order(_besides(other, labels))
    if count and len(names) > count:
        raise InputError(
            f"classes={count}, but the votes and gold hold {len(names)} labels: "
            f"{examples(sorted(names), 12)}. Declare the classes by name, and set "
            "unknown_votes=abstain to pass over the others."
        )
    numbers = [str(number) for number in range(count or 0)]
    if names and set(names) <= set(numbers):
        return numbers
    classes = with_clusters(names, count or 0)
    if len(_with_other(classes, other)) == 1:
        raise InputError(
            "set classes, to a count or to names: the votes and gold hold one class only, "
            f"{_with_other(classes, other)[0]!r}. Or set other, to a name for all the rest."
        )
    return classes


def _split_candidates(
    rows: pd.DataFrame, classes: list[str], items: Items, is_ordered: bool
) -> tuple[Candidates | None, Candidates | None]:
    """Return the candidates that train, and those that calibrate."""
    if not len(rows):
        return None, None
    indexed = rows.assign(label=known_classes(rows.label, classes, "candidates"))
    sets = encode_candidates(indexed, len(classes), items.ids.array, "candidates")
    if sets.form == "p-box" and not is_ordered:
        words = [name for name in classes if not INTEGER.fullmatch(name)]
        refuse(words, "candidates", "classes of a p-box have no order", "List them as classes.")
    calibrates = np.isin(sets.item, rows.item[rows.use != "train"])
    return sets.where(~calibrates & ~items.held_out[sets.item]), sets.where(calibrates)


def _with_rules(votes: pd.DataFrame, rules: list[Rule], items: Items) -> pd.DataFrame:
    """Return the votes with those of the rules, each rule being a source."""
    if not rules:
        return votes
    sources, names = list(pd.Categorical(votes.source).categories), [rule.name for rule in rules]
    refuse(set(names) & set(sources), "rules", "names are also sources in the votes")
    fired = [
        pd.DataFrame({"item": rule.matches(items), "source": rule.name, "label": rule.label})
        for rule in rules
    ]
    votes = pd.concat([votes, *fired], ignore_index=True)
    return votes.assign(source=pd.Categorical(votes.source, sources + names))
