"""Reads the gold that lies in an `out` folder: what its runs were given, and its reviews."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from labelquorum.data.names import as_texts, class_key
from labelquorum.data.reviews import SHEET
from labelquorum.errors import InputError
from labelquorum.readers import exports
from labelquorum.readers.folder import Folder
from labelquorum.readers.reviews import is_review
from labelquorum.readers.tables import Dialect, Table, read_table
from labelquorum.readers.workbook import sheet_names
from labelquorum.storage.given import GIVEN, RUN
from labelquorum.storage.remote import is_remote
from labelquorum.storage.runs import Runs
from labelquorum.storage.written import VERSION


def tables_in(runs: Runs, folder: Folder, classes: set[str]) -> list[tuple[Table, pd.Series | str]]:
    """Return each table of gold with its age, or that of each row. Ages sort from old to new.

    `classes` are the keys of those that are known so far.
    """
    tables: list[tuple[Table, pd.Series | str]] = []
    given = runs.given()
    if given:
        table = replace(read_table(given, Dialect()), name=f"{runs.out}/latest/{GIVEN}")
        tables.append((table, table[RUN]))
    for key, path in runs.filled_in().items():
        name = key if is_remote(runs.out) else f"{runs.out}/{path.relative_to(runs.folder)}"
        is_named_so = "review" in path.name.lower()
        try:
            table = replace(_read_saved(path, folder.dialect, classes), name=name)
        except InputError as error:
            if is_named_so:
                raise InputError(f"gold: {name} may hold answers, but {error}") from error
            folder.notes.append(f"{name} was not read: {error}")
            continue
        if is_review(table) or (is_named_so and exports.answer_column(table)):
            # A run's review is answered after that run was given its gold.
            tables.append((table, f"{re.findall(VERSION, key)[0]} review"))
        elif is_named_so:
            raise InputError(f"gold: {name} has no column label. Put it back, or remove the file.")
        else:
            folder.notes.append(f"{name} is no review, so its labels are not taken for gold.")
    return tables


def _read_saved(path: Path, dialect: Dialect, classes: set[str]) -> Table:
    """Read a review as a spreadsheet program saved it. Excel may use the computer's own encoding,
    which does no harm as long as the labels can be told."""
    dialect = replace(dialect, sheet=SHEET if SHEET in sheet_names(path) else None)
    try:
        return read_table(path, dialect)
    except InputError as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        table = read_table(path, replace(dialect, encoding="latin-1"))
        cells = [as_texts(table[name]).dropna() for name in ("label", "suggested") if name in table]
        if any(not x.isascii() and class_key(x) not in classes for one in cells for x in one):
            raise
        return table
