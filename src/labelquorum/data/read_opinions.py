"""Reads the classes, votes, rules and gold of a run's input."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from labelquorum.data.folder import Folder
from labelquorum.data.items import Items
from labelquorum.data.opinions import (
    NO_GOLD,
    NO_VOTES,
    Opinions,
    drop_abstentions,
    gather_opinions,
    long_form,
)
from labelquorum.data.read_items import INDEX_LIKE
from labelquorum.data.rules import Rule, read_rules
from labelquorum.data.tables import Table, fold, spelled, unified
from labelquorum.errors import InputError, refuse


def read_opinions(folder: Folder, items: Items) -> Opinions:
    options = folder.options
    if folder.find("candidates"):
        raise InputError(
            "a candidates table is not supported: give its rows as votes with a probability"
        )
    declared, descriptions = _declared_classes(folder)
    votes, where = NO_VOTES, "votes"
    if (table := folder.table("votes", options.votes)) is not None:
        names, where = declared if isinstance(declared, list) else [], table.name
        votes = drop_abstentions(_vote_rows(folder, table), options.abstain, names, where)
    if rules := _rules(folder):
        votes = _with_rules(votes, rules, items.texts)
    gold = folder.labels("gold", options.gold)
    return gather_opinions(
        folder.ids.tolist(),
        items.held_out,
        declared,
        votes,
        NO_GOLD if gold is None else gold,
        descriptions=descriptions if items.texts is not None or items.images is not None else None,
        rules=rules,
        unknown_votes=options.unknown_votes,
        where=where,
    )


def _declared_classes(folder: Folder) -> tuple[int | list[str] | None, list[str] | None]:
    """`classes`, and a description of each where they are names."""
    given = folder.options.classes or (10 if folder.is_sample else folder.find("classes"))
    if given is None or isinstance(given, int):
        return given, None
    if isinstance(given, list):
        return given, given
    table = folder.read(Path(given))
    names = spelled(table["name"])
    refuse(np.flatnonzero(names.isna()) + 1, table.name, "rows have no name")
    if len(names) < 2:
        raise InputError(f"{table.name} must name at least 2 classes")
    descriptions = spelled(table["description"]).fillna(names) if "description" in table else names
    return names.tolist(), descriptions.tolist()


def _vote_rows(folder: Folder, table: Table) -> Iterable[pd.DataFrame]:
    items = folder.rows_of(table)
    source = table.find("source") or table.find("worker")
    if source is None or "label" not in table:
        others = [name for name in table.frame if not INDEX_LIKE.fullmatch(fold(name))]
        return long_form(
            table.frame[[name for name in others if name != folder.id_column(table)]], items
        )
    sources = unified(table[source])
    refuse(np.flatnonzero(sources.isna()) + 1, table.name, "rows have no source")
    votes = pd.DataFrame(
        {"item": items, "source": pd.Categorical(sources), "label": spelled(table["label"])}
    )
    if "probability" in table:
        votes["probability"] = table.numbers("probability")
        words = table["probability"][votes.probability.isna()].dropna()
        refuse(words, table.name, "probabilities are not numbers")
    return [votes]


def _rules(folder: Folder) -> list[Rule]:
    given = folder.options.rules
    path = Path(given).expanduser() if given else folder.find("rules", (".yml", ".yaml"))
    return read_rules(path) if path else []


def _with_rules(votes: pd.DataFrame, rules: list[Rule], texts: list[str] | None) -> pd.DataFrame:
    if texts is None:
        raise InputError("rules need texts, and these items have none")
    sources, names = list(pd.Categorical(votes.source).categories), [rule.name for rule in rules]
    refuse(set(names) & set(sources), "rules", "names are also sources in the votes")
    fired = [
        pd.DataFrame({"item": rule.matches(texts), "source": rule.name, "label": rule.label})
        for rule in rules
    ]
    votes = pd.concat([votes, *fired], ignore_index=True)
    return votes.assign(source=pd.Categorical(votes.source, sources + names))
