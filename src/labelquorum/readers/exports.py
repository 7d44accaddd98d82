"""Recognises tables with a row per annotation, as crowd-kit, Label Studio, Mechanical Turk, Toloka
and doccano write them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from labelquorum.data.names import as_texts, name_key
from labelquorum.errors import InputError, examples, refuse
from labelquorum.readers.labels import as_labels, count_labels
from labelquorum.readers.tables import Table

# The names of columns, the likeliest first.
TASKS = ["id", "task", r"input[.:]id", r"(assignment:)?(task|item)[ _]?id", "item", "hitid"]
PERSON = r"(assignment:)?(worker|annotator|rater|coder|labell?er|performer)[ _]?(id|name|email)?"
SOURCES = ["source", PERSON, r"(source|user|judge|reviewer|model)[ _]?(id|name)?"]
ANSWERS = ["label", r"(answer\.|output:).*", r"labels|answer|annotation|choice|vote"]
INPUT = r"input[.:].*"
TEXTS = ["text", r"input[.:]text"]
TOOL_MARKS = r"annotation_id|assignmentid|assignment:.*"
BOOKKEEPING = rf"{TOOL_MARKS}|created_at|updated_at|lead_time|agreement|comments|probability"
STATUS = r"assignment:?status"


class NamedVotes(Table):
    """Columns that the user singled out as votes, with a row per item. Whatever their names, none
    holds ids or remarks."""


@dataclass(frozen=True)
class Export:
    """A table with a row per annotation, taken apart."""

    items: Table
    votes: Table  # with the columns id, source and label
    item_of_row: np.ndarray


def columns_like(table: Table, *patterns: str) -> list[str]:
    """Return the columns whose names match the first of `patterns` that any name matches."""
    for pattern in patterns:
        names = [name for name in table.frame if re.fullmatch(pattern, name_key(name))]
        if names:
            return names
    return []


def column_like(table: Table, *patterns: str) -> str | None:
    return next(iter(columns_like(table, *patterns)), None)


def input_column(table: Table, name: str) -> str | None:
    """Return the column `name`, perhaps under the prefix that Mechanical Turk or Toloka gave it."""
    return table.find(name) or table.find(f"input.{name}") or table.find(f"input:{name}")


def task_column(table: Table, named: str | None = None) -> str | None:
    """Return the column that says which item a row is about: the one `named`, or a usual one."""
    if isinstance(table, NamedVotes):
        return None
    return (named and input_column(table, named)) or column_like(table, *TASKS)


def answer_column(table: Table, others: Collection[str | None] = ()) -> str | None:
    """Return the column of labels. Label Studio lets each project name it, so in its export that
    is the only column left beside the `others`."""
    answers = columns_like(table, *ANSWERS)
    if not answers and column_like(table, TOOL_MARKS):
        taken = {name_key(name) for name in others if name}
        known = "|".join([BOOKKEEPING, *TASKS, *SOURCES, *TEXTS, "image"])
        answers = [
            name
            for name in table.frame
            if name_key(name) not in taken and not re.fullmatch(known, name_key(name))
        ]
    if len(answers) > 1:
        raise InputError(
            f"{table.name}: any of {examples(answers, 12)} may hold the answers. Rename that one "
            "to label, or name it with votes= if this table is also the items."
        )
    return answers[0] if answers else None


def source_column(table: Table, task: str | None, answer: str) -> str | None:
    """Return the column that says who answered. A column that is only named so, but holds labels
    for a row per item, is a source's votes instead."""
    source = column_like(table, *SOURCES)
    if source and name_key(source) in ("source", "worker") and name_key(answer) == "label":
        return source
    repeats = task is not None and table[task].duplicated().any()
    if source is None:
        others = [name for name in table.frame if name not in (task, answer)]
        if not repeats or len(others) != 1:
            return None
        source = others[0]
    elif repeats:
        return source
    names, labels = (count_labels(as_labels(table[column])) for column in (source, answer))
    if "-1" in names or (table[source].isna() & table[answer].notna()).any():
        return None  # it abstains, as a name never does
    are_numbered_people = re.fullmatch(PERSON, name_key(source)) and names.keys() != labels.keys()
    shared = names.keys() & labels.keys()
    return source if not shared or (are_numbered_people and "".join(names).isdecimal()) else None


def accepted_answers(table: Table, answer: str) -> pd.Series:
    """Return the labels, without those of the assignments that the requester rejected."""
    labels, status = as_labels(table[answer]), column_like(table, STATUS)
    return labels.mask(as_texts(table[status]).str.lower() == "rejected") if status else labels


def flattened(table: Table) -> Table:
    """Return Label Studio's nested JSON with a row per annotation, and any other table as it is."""
    if not {"data", "annotations"} <= set(table.frame) or not len(table):
        return table
    if not isinstance(table["data"].iloc[0], dict):
        return table
    rows = []
    for task in table.frame.to_dict("records"):
        for annotation in task["annotations"] if len(task["annotations"]) else [{}]:
            who = annotation.get("completed_by")
            results = [] if annotation.get("was_cancelled") else annotation.get("result", [])
            answers = {
                result["from_name"]: result["value"]
                for result in results
                if result.get("type") == "choices"
            }
            who = who.get("email") if isinstance(who, dict) else who
            row = {"id": task.get("id"), "annotator": who, "annotation_id": annotation.get("id")}
            rows.append(row | task["data"] | answers)
    return replace(table, frame=pd.DataFrame(rows, dtype=object))


def split_export(
    table: Table, id_name: str | None, text: list[str] | None, named: list[str], trusted: list[str]
) -> Export | None:
    """Take the table apart if it has a row per annotation. `named` are the user's `votes`, and
    `trusted` the columns of gold and truth."""
    source = column_like(table, *SOURCES)
    if source is None:
        return None
    task = task_column(table, id_name)
    texts = [table.find(name) or name for name in text or columns_like(table, *TEXTS)]
    keys = [task] if task else texts or columns_like(table, INPUT, "image")
    answers = [table.find(name) for name in named if name in table and table.find(name) != source]
    if not keys or len(answers) > 1:
        return None
    cells = pd.DataFrame({key: as_texts(table[key]) for key in keys})
    item = cells.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    first_rows = np.unique(item, return_index=True)[1]
    is_by_people = re.fullmatch(PERSON, name_key(source)) or keys[0] in (id_name, table.find("id"))
    if not column_like(table, TOOL_MARKS) and (len(first_rows) == len(table) or not is_by_people):
        return None
    if not answers and any(name in table for name in named):
        return None  # the column that is named like a person holds that person's votes

    protected = [*texts, *filter(None, map(table.find, trusted))]
    varying = [name for name in table.frame if _varies(table[name], item).any()]
    for name in filter(varying.__contains__, protected):
        clashing = cells[keys[0]][_varies(table[name], item)].unique()
        refuse(clashing, table.name, f"items have different values of {name!r} in their rows")
    inputs = columns_like(table, INPUT)
    constant = [name for name in table.frame if name not in varying]
    answer = next(iter(answers), None) or answer_column(table, constant if varying else texts)
    answer = answer or answer_column(table, protected)
    if answer is None:
        raise InputError(f"{table.name} has a row per annotation: name the answers with votes=")
    kept = [
        name
        for name in table.frame
        if name not in (task, source, answer, *varying)
        and not re.fullmatch(BOOKKEEPING, name_key(name))
        and (name in inputs + protected or not inputs)
    ]
    items = table.frame[kept].groupby(item).first().reset_index(drop=True)
    if task:
        items.insert(0, id_name or "id", table[task].to_numpy()[first_rows])
    votes = table.frame.filter(["probability"]).assign(
        id=table[task] if task else item,
        source=table[source],
        label=accepted_answers(table, answer),
    )
    note = (
        f"{table.name} has a row per annotation: {len(items):,} items, with the sources in "
        f"{source!r} and their votes in {answer!r}."
    )
    return Export(replace(table, frame=items, notes=(note,)), replace(table, frame=votes), item)


def _varies(cells: pd.Series, item: np.ndarray) -> np.ndarray:
    """Return whether each filled cell differs from the first filled cell of its item."""
    codes = pd.Series(pd.factorize(cells.astype("str"))[0])
    codes = codes.mask(codes < 0)
    return (codes.notna() & (codes != codes.groupby(item).transform("first"))).to_numpy()
