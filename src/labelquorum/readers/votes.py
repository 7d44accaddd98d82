"""Reads tables of votes, long or wide, and encodes them as `Votes`."""

import logging
from collections.abc import Collection, Iterator
from pathlib import PurePath

import numpy as np
import pandas as pd

from labelquorum.common.geometry import shares
from labelquorum.data.items import Items
from labelquorum.data.limits import MAX_DECODER_CELLS, MAX_SOURCES
from labelquorum.data.names import INDEX_LIKE, class_key, name_key, with_one_spelling
from labelquorum.data.opinions import class_indices
from labelquorum.data.votes import Votes
from labelquorum.errors import InputError, examples, refuse
from labelquorum.readers import exports
from labelquorum.readers.abstentions import (
    abstention_keys,
    minus_one_is_a_class,
    without_abstentions,
)
from labelquorum.readers.folder import Folder
from labelquorum.readers.joins import item_rows, text_columns
from labelquorum.readers.labels import as_labels, check_stray_votes
from labelquorum.readers.tables import Table

log = logging.getLogger(__name__)

NO_SOURCES = ("image", "comment", "comments", "note", "notes", "remark", "remarks")
NO_VOTES = pd.DataFrame({"item": np.zeros(0, np.int64), "source": [], "label": []})


def read_votes(
    folder: Folder,
    items: Items | None,
    declared: int | list[str] | None,
    rule_labels: Collection[str] = (),
) -> tuple[pd.DataFrame, str]:
    """Return the votes that do not abstain, and the names of their tables for messages.

    The rows have an item, a source, a label and perhaps a probability. The categories of `source`
    also hold the sources that never vote.
    """
    tables = folder.tables("votes")
    if not tables:
        return NO_VOTES, "votes"
    where, abstain = ", ".join(table.name for table in tables), folder.options.abstain
    parts = [
        part for table in tables for part in _vote_rows(folder, table, items, len(tables) == 1)
    ]
    if isinstance(declared, list):
        classes = {class_key(name) for name in declared}
    else:
        classes = {class_key(label) for label in rule_labels}
        is_settled = abstain or "-1" in classes or folder.options.other is not None
        if not is_settled and minus_one_is_a_class(parts, declared, where):
            classes.add("-1")
    silent = abstention_keys(abstain, classes)
    sources = dict.fromkeys(name for part in parts for name in part.source.cat.categories)
    types = {"source": pd.CategoricalDtype(list(sources)), "label": object}
    kept = [without_abstentions(part, silent).astype(types) for part in parts]
    return pd.concat(kept or [NO_VOTES], ignore_index=True), where


def vote_columns(folder: Folder, table: Table, items: Items | None) -> tuple[str | None, list[str]]:
    """Return the column of sources, which a wide table lacks, and the columns of labels."""
    task = folder.id_column(table)
    others = {name_key(name) for name in [*text_columns(folder, items), *NO_SOURCES, task or ""]}
    columns = [
        name
        for name in table.frame
        if isinstance(table, exports.NamedVotes)
        or not (name_key(name) in others or INDEX_LIKE.fullmatch(name_key(name)))
    ]
    if not exports.column_like(table, *exports.SOURCES, "label"):
        return None, columns
    answer = exports.answer_column(table, list(folder.items.frame))
    person = exports.column_like(table, exports.PERSON)
    if answer is None and person and task:
        rest = [name for name in columns if name != person]
        answer = rest[0] if len(rest) == 1 else None
        if answer is None and table[task].duplicated().any():
            raise InputError(f"{table.name} has a row per annotation: name its answers label")
    source = exports.source_column(table, task, answer) if answer else None
    return (source, [answer]) if source and answer else (None, columns)


def _vote_rows(
    folder: Folder, table: Table, items: Items | None, is_only_table: bool
) -> Iterator[pd.DataFrame]:
    """Yield a wide table a column at a time, because most of its cells may abstain."""
    rows = item_rows(folder, table, items)
    source, columns = vote_columns(folder, table, items)
    if source is None:
        for column in columns:
            is_one_persons_file = not is_only_table and columns == ["label"]
            name = PurePath(table.name).stem if is_one_persons_file else column
            sources = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), [name])
            labels = as_labels(table[column])
            yield pd.DataFrame({"item": rows, "source": sources, "label": labels}, copy=False)
        return
    sources, labels = with_one_spelling(table[source]), exports.accepted_answers(table, columns[0])
    refuse(np.flatnonzero(sources.isna() & labels.notna()) + 1, table.name, "rows have no source")
    votes = pd.DataFrame({"item": rows, "source": pd.Categorical(sources), "label": labels})
    if "probability" in table:
        votes["probability"] = strict_numbers(table, "probability")
    yield votes


def strict_numbers(table: Table, column: str) -> pd.Series:
    """Return the column as floats, and refuse a filled cell that is no number."""
    numbers = table.numbers(column)
    refuse(table[column][numbers.isna()].dropna(), table.name, f"{column} values are not numbers")
    return numbers


def read_known_votes(folder: Folder, classes: list[str], known: Collection[str]) -> Votes | None:
    """Return a batch's votes from the sources that a model knows, under the names it knows."""
    rows, where = read_votes(folder, None, classes)
    if not len(rows):
        return None
    spellings = {name_key(name): name for name in known}
    sources = rows.source.map(lambda name: spellings.get(name_key(name))).astype(object)
    strangers = rows.source[sources.isna()].unique()
    if len(strangers):
        log.warning("Sources that the model does not know do not count: %s", examples(strangers))
    rows = rows.assign(source=sources)[sources.notna()]
    return encode_votes(folder, rows, classes, where)


def encode_votes(folder: Folder, votes: pd.DataFrame, classes: list[str], where: str) -> Votes:
    """Encode rows as `read_votes` returns them. A source that gives an item several answers, with
    no probabilities, splits its one vote evenly among them."""
    sources = pd.Categorical(votes.source)
    names = [str(name) for name in sources.categories]
    limit = min(MAX_SOURCES, MAX_DECODER_CELLS // len(classes) ** 2)
    if len(names) > limit:
        raise InputError(
            f"{where} has {len(names):,} sources; {len(classes)} classes allow {limit:,}"
        )
    labels = class_indices(votes.label, classes)
    check_stray_votes(
        votes.label[labels < 0].unique(), classes, folder.options.unknown_votes, where
    )
    rows = votes.assign(source=sources.codes.astype(np.int64), label=labels)
    rows = rows[labels >= 0].drop_duplicates()
    pairs = rows.item.to_numpy() * len(names) + rows.source.to_numpy()
    pairs, vote, n_answers = np.unique(pairs, return_inverse=True, return_counts=True)
    item, source = np.divmod(pairs, max(len(names), 1))

    def refuse_votes(bad: np.ndarray, what: str) -> None:
        ids = folder.ids.array
        refuse([f"{names[source[v]]} on id {ids[item[v]]}" for v in np.unique(bad)], where, what)

    weights = 1 / n_answers[vote]
    if "probability" in rows:
        weights = np.where(rows.probability.isna(), weights, rows.probability)
        refuse_votes(vote[(weights < 0) | (weights > 1)], "probabilities are not from 0 to 1")
        twice = vote[rows.duplicated(["item", "source", "label"])]
        refuse_votes(twice, "a source gives one label of an item different probabilities")
    elif (n_answers > 1).any():
        folder.notes.append(
            f"{where}: {(n_answers > 1).sum():,} votes are split between the different answers "
            "that a source gave to one item."
        )
    probabilities = np.zeros((len(pairs), len(classes)), np.float32)
    listed = np.zeros(probabilities.shape, bool)
    probabilities[vote, rows.label], listed[vote, rows.label] = weights, True
    left = 1 - probabilities.sum(1, keepdims=True)
    refuse_votes(np.flatnonzero(left < -0.02), "a source's probabilities add up to more than 1")
    partial = np.flatnonzero(left > 1e-6)  # what is not assigned goes evenly to the other classes
    probabilities[partial] += left[partial] * shares(~listed[partial])
    probabilities /= probabilities.sum(1, keepdims=True).clip(1e-30)
    encoded = Votes.build(names, len(folder.ids), item, source, probabilities)
    return encoded.where(encoded.probabilities.sum(1) > 0)
