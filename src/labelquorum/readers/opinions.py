"""Reads the classes, votes, rules, gold and candidates of a run's input."""

import logging
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from labelquorum.common.seeds import derive_seed
from labelquorum.data.candidates import COLUMNS
from labelquorum.data.items import Items
from labelquorum.data.names import as_texts, name_key, with_one_spelling
from labelquorum.data.opinions import Opinions
from labelquorum.data.rules import Rule
from labelquorum.data.votes import Votes
from labelquorum.errors import InputError, examples, refuse
from labelquorum.readers.folder import Folder
from labelquorum.readers.items import INDEX_LIKE
from labelquorum.readers.labels import (
    NO_GOLD,
    NO_VOTES,
    drop_abstentions,
    encode_votes,
    gather_opinions,
    long_form,
)
from labelquorum.readers.rules import read_rules
from labelquorum.readers.tables import Table
from labelquorum.storage.remote import local
from labelquorum.uncertainty.conformal import labels_needed

log = logging.getLogger(__name__)

SHARE_ASIDE, MOST_ASIDE = 0.05, 500  # of the items with candidates, to calibrate


def read_opinions(folder: Folder, items: Items) -> Opinions:
    options = folder.options
    declared, descriptions = _declared_classes(folder)
    votes, where = NO_VOTES, "votes"
    if (table := folder.table("votes", options.votes)) is not None:
        names, where = declared if isinstance(declared, list) else [], table.name
        votes = drop_abstentions(_vote_rows(folder, table), options.abstain, names, where)
    if rules := _rules(folder):
        votes = _with_rules(votes, rules, items)
    gold = folder.labels("gold", options.gold)
    gold = NO_GOLD if gold is None else gold
    return gather_opinions(
        folder.ids.tolist(),
        items.held_out,
        declared,
        votes,
        gold,
        candidates=_candidates(folder, items, gold),
        descriptions=descriptions if items.texts is not None or items.images is not None else None,
        rules=rules,
        unknown_votes=options.unknown_votes,
        where=where,
    )


def read_known_votes(folder: Folder, classes: list[str], known: Collection[str]) -> Votes | None:
    """A batch's votes from the sources that a model knows, under the names that it knows."""
    options = folder.options
    if (table := folder.table("votes", options.votes)) is None:
        return None
    rows = drop_abstentions(_vote_rows(folder, table), options.abstain, classes, table.name)
    spellings = {name_key(name): name for name in known}
    sources = rows.source.astype("category").map(lambda name: spellings.get(name_key(name)))
    if len(strangers := rows.source[sources.isna()].unique()):
        log.warning("Sources that the model does not know do not count: %s", examples(strangers))
    rows = rows.assign(source=sources.astype(object))[sources.notna()]
    return encode_votes(rows, classes, folder.ids.array, options.unknown_votes, table.name)


def _declared_classes(folder: Folder) -> tuple[int | list[str] | None, list[str] | None]:
    """`classes`, and a description of each where they are names."""
    given = folder.options.classes or (10 if folder.is_sample else folder.find("classes"))
    if given is None or isinstance(given, int):
        return given, None
    if isinstance(given, list):
        return given, given
    table = folder.read(given)
    names = as_texts(table["name"])
    refuse(np.flatnonzero(names.isna()) + 1, table.name, "rows have no name")
    if len(names) < 2:
        raise InputError(f"{table.name} must name at least 2 classes")
    descriptions = as_texts(table["description"]).fillna(names) if "description" in table else names
    return names.tolist(), descriptions.tolist()


def _vote_rows(folder: Folder, table: Table) -> Iterable[pd.DataFrame]:
    items = folder.rows_of(table)
    source = table.find("source") or table.find("worker")
    if source is None or "label" not in table:
        others = [name for name in table.frame if not INDEX_LIKE.fullmatch(name_key(name))]
        return long_form(
            table.frame[[name for name in others if name != folder.id_column(table)]], items
        )
    sources = with_one_spelling(table[source])
    refuse(np.flatnonzero(sources.isna()) + 1, table.name, "rows have no source")
    votes = pd.DataFrame(
        {"item": items, "source": pd.Categorical(sources), "label": as_texts(table["label"])}
    )
    if "probability" in table:
        votes["probability"] = _numbers(table, "probability")
    return [votes]


def _numbers(table: Table, column: str) -> pd.Series:
    numbers = table.numbers(column)
    refuse(table[column][numbers.isna()].dropna(), table.name, f"{column} values are not numbers")
    return numbers


def _candidates(folder: Folder, items: Items, gold: pd.DataFrame) -> pd.DataFrame:
    """If nothing else calibrates and the table has no `use`, a random few are set aside for it."""
    options = folder.options
    if (table := folder.table("candidates", options.candidates)) is None:
        return NO_GOLD
    rows = folder.labelled_rows(table)
    rows = rows.assign(
        **{name: _numbers(table, name)[rows.index] for name in COLUMNS if name in table}
    )
    if "use" in table or (gold.use != "train").any():
        return rows
    open_ = np.setdiff1d(rows.item[~items.held_out[rows.item]], gold.item)
    count = max(min(round(SHARE_ASIDE * len(open_)), MOST_ASIDE), labels_needed(options.coverage))
    order = np.random.default_rng(derive_seed(options.seed, "candidates")).permutation(open_)
    aside = order[: min(count, len(open_) // 4)]
    return rows.assign(use=np.where(rows.item.isin(aside), "calibrate", "train"))


def _rules(folder: Folder) -> list[Rule]:
    given = folder.options.rules
    path = local(given) if given else folder.find("rules", (".yml", ".yaml"))
    return read_rules(path) if path else []


def _with_rules(votes: pd.DataFrame, rules: list[Rule], items: Items) -> pd.DataFrame:
    if items.texts is None:
        raise InputError("rules need texts, and these items have none")
    sources, names = list(pd.Categorical(votes.source).categories), [rule.name for rule in rules]
    refuse(set(names) & set(sources), "rules", "names are also sources in the votes")
    fired = [
        pd.DataFrame({"item": rule.matches(items), "source": rule.name, "label": rule.label})
        for rule in rules
    ]
    votes = pd.concat([votes, *fired], ignore_index=True)
    return votes.assign(source=pd.Categorical(votes.source, sources + names))
