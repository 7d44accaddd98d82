"""Reads the cells that hold labels, and refuses the labels that cannot be meant as classes."""

import ast
import difflib
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.data.limits import MAX_CLASSES
from labelquorum.data.names import INTEGER, as_text, class_key
from labelquorum.errors import InputError, examples, refuse

MARKS = re.compile(r"\?+|[-\u2013\u2014_.]+|#?n/a|#[a-z/0]+[!?]")  # the last: Excel's errors
EXPONENT = re.compile(r"-?\d(\.\d+)?[eE][+-]\d\d")  # as np.savetxt writes even whole numbers
NO_ANSWER = re.compile(r"na|null|inf|tbd|todo|skip(ped)?|unsure|not sure|unclear|idk|don.?t know")
DECLARE = "If they are classes, declare all the classes by name."
FIRST_IDEOGRAPH = "\u2e80"  # from here on, one character is a whole word or syllable


def as_labels(cells: pd.Series) -> pd.Series:
    """Return the cells as categorical text. A list of one label is that label."""
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError, NotImplementedError:  # lists have no hash
        codes, distinct = pd.factorize(cells.astype(object).map(_label_of))
    labels = pd.Categorical(pd.array([*map(_label_of, distinct), None], object))
    return pd.Series(labels[codes], cells.index)


def _label_of(cell: Any) -> str | None:
    """Several labels come back as the text of their list, which `check_labels` refuses."""
    members = _members(cell)
    if members is None:
        text = as_text(cell)
        if text and EXPONENT.fullmatch(text):
            return as_text(float(text))
        return text and unicodedata.normalize("NFC", text)
    labels = sorted({label for label in map(_label_of, members) if label})
    return str(labels) if len(labels) > 1 else next(iter(labels), None)


def _members(cell: Any) -> Collection[Any] | None:
    """Return what a cell lists, be it a list, the text of one, or Label Studio's `choices`."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            cell = ast.literal_eval(cell.strip())
    if isinstance(cell, dict):
        return cell.get("choices")
    return cell if isinstance(cell, list | tuple | set | frozenset | np.ndarray) else None


def count_labels(labels: pd.Series) -> dict[str, int]:
    """Return how often each label occurs, by its `class_key`."""
    counts = labels.value_counts()
    return counts[counts > 0].groupby(class_key).sum().to_dict()


def is_placeholder(key: str) -> bool:
    """Tell whether a label is what people type when they have no answer."""
    return bool(MARKS.fullmatch(key) or NO_ANSWER.fullmatch(key))


def check_labels(
    labels: pd.Series, known: Collection[str], where: str, *, trusted: bool = False
) -> None:
    """Refuse the labels that would become classes by accident, where none are declared by name.

    `known` are the keys of the classes so far. Words such as "unsure" may be a crowd's answer, but
    not a `trusted` label, and not one among numbers.
    """
    counts = count_labels(labels)
    every = {*counts, *known}
    if len(every) > MAX_CLASSES:
        raise InputError(
            f"{where}: there are {len(every):,} labels ({examples(list(counts))}), "
            f"and the limit is {MAX_CLASSES:,} classes"
        )
    written = {class_key(label): label for label in labels.dropna().unique()}
    new = {key: written[key] for key in counts if key not in known}
    refuse(
        [label for key, label in new.items() if _holds_several(key, every)],
        where,
        "cells hold several labels, and an item has one class",
        f"Keep one label a cell, or give them as candidates. {DECLARE}",
    )
    are_numbers = sum(map(bool, map(INTEGER.fullmatch, every))) > max(1, len(every) / 2)
    usual = {_letters(key): key for key in [*sorted(counts, key=counts.__getitem__), *known]}
    faults = []
    for key, label in new.items():
        is_stray = is_placeholder(key) if trusted or are_numbers else MARKS.fullmatch(key)
        is_stray = is_stray or (are_numbers and counts[key] == 1 and re.search("[a-z]", key))
        meant = usual[_letters(key)] if usual[_letters(key)] != key else _meant(key, counts, known)
        if is_stray and not (key == "-" and "+" in every):
            faults.append(label)
        elif meant:
            faults.append(f"{label} (for {written.get(meant, meant)})")
    remedy = f"Correct or empty them, or name the placeholders in abstain. {DECLARE}"
    refuse(faults, where, "labels look like typos or placeholders", remedy)


def _holds_several(key: str, labels: Collection[str]) -> bool:
    """A comma or a slash may be part of one name, so then every part must be a label itself."""
    if _members(key):
        return True
    for separators, enough in (("[;|#]", any), ("[,/+&]", all)):
        parts = [class_key(part) for part in re.split(separators, key)]
        if len(parts) > 1 and all(parts) and enough(part in labels for part in parts):
            return True
    return False


def _letters(key: str) -> str:
    """Return a label without the quotes and stops around it, or the marks between its words."""
    bare = key.strip("*\"'`").rstrip("?!.,;")
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", "", bare) or key


def _meant(key: str, counts: Mapping[str, int], known: Collection[str]) -> str | None:
    """Return the class that `key` misspells: one that it resembles, and is rare beside."""
    mine = counts[key]
    for other in sorted(known):
        theirs = counts.get(other, 0)
        is_rare = mine <= max(2, theirs / 20) or not theirs
        if is_rare and (_is_slip(key, other) or _is_loose_spelling(key, other)):
            return other
    least = 2 if mine == 1 else 20 * mine
    commoner = (other for other, theirs in counts.items() if theirs >= least)
    return next((other for other in commoner if _is_slip(key, other)), None)


def _is_slip(first: str, second: str) -> bool:
    """Tell whether two labels differ by one keystroke in one word. Numbers and short words, as in
    `story_1` or `type a`, tell real classes apart."""
    if abs(len(first) - len(second)) > 1 or _numbers(first) != _numbers(second):
        return False
    words = [re.split(r"[\s_-]+(?=\w)", label) for label in (first, second)]
    if len(words[0]) != len(words[1]):
        return False
    differing = [(one, other) for one, other in zip(*words, strict=True) if one != other]
    return len(differing) == 1 and _one_keystroke_apart(*differing[0])


def _one_keystroke_apart(first: str, second: str) -> bool:
    if max(len(first), len(second)) < 3 or max(first + second) >= FIRST_IDEOGRAPH:
        return False
    while first and first[0] == second[:1]:
        first, second = first[1:], second[1:]
    swapped = first[1::-1] + first[2:]
    return second in (first[1:], swapped) or second[1:] in (first, first[1:])


def _is_loose_spelling(label: str, name: str) -> bool:
    """Tell whether `label` abbreviates `name` or garbles it. `unbiased` is not `biased`."""
    if not (label + name).isalpha() or label.endswith(name) or name.endswith(label):
        return False
    abbreviates = len(label) >= 3 and name.startswith(label)
    return abbreviates or bool(difflib.get_close_matches(label, [name], cutoff=0.85))


def _numbers(label: str) -> list[str]:
    return re.findall(r"\d+", label)


def check_stray_votes(
    strays: Collection[str], classes: list[str], unknown: str, where: str
) -> None:
    """Refuse votes outside the classes, unless `unknown` lets them abstain."""
    if unknown == "error":
        remedy = "To count these as abstentions, set unknown_votes=abstain."
        refuse(strays, where, f"labels are not among the classes {examples(classes, 12)}", remedy)
