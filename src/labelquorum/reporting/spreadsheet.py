"""Hands the user's spreadsheet back with the results, so that no text is run as a formula."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from labelquorum.data.names import FORMULA
from labelquorum.readers.original import Original
from labelquorum.readers.tables import Table
from labelquorum.reporting.workbook import with_columns


def defused(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before each text that starts like a formula."""
    return _change_formulas(table, lambda text: f"'{text}")


def restored(table: pd.DataFrame) -> pd.DataFrame:
    """Take away the apostrophes that `defused` put in."""
    return _change_formulas(table, lambda text: text.removeprefix("'"))


def _change_formulas(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    def changed(cell: Any) -> Any:
        return change(cell) if isinstance(cell, str) and FORMULA.match(cell) else cell

    return table.apply(
        lambda column: column.map(changed) if column.dtype.kind == "O" else column
    ).rename(columns=changed)


def labelled_original(original: Original, labels: pd.DataFrame) -> dict[str, bytes]:
    """Return the user's spreadsheet with the results, by file name. It is empty if there was
    none."""
    if original.suffix is None:
        return {}
    table = original.table()
    results = _results_beside(table, labels)
    if original.item_of_row is not None:
        results = results.iloc[original.item_of_row]
    results = results.set_axis(table.frame.index)
    if original.suffix == ".xlsx":
        return {"labels.xlsx": with_columns(original.content.tobytes(), table, results)}
    suffix = original.suffix
    if suffix == ".txt":
        suffix = ".tsv" if table.delimiter == "\t" else ".csv"
    marks = {"sep": table.delimiter, "decimal": "," if table.decimal_comma else "."}
    return {f"labels{suffix}": csv_file(table.frame.join(results), **marks)}


def csv_file(table: pd.DataFrame, **marks: Any) -> bytes:
    """Return a CSV file that people open: Excel reads its accents, and runs none of its text."""
    # Only with this line ending does pandas quote a text that holds a lone carriage return.
    return defused(table).to_csv(index=False, lineterminator="\r\n", **marks).encode("utf-8-sig")


def _results_beside(table: Table, labels: pd.DataFrame) -> pd.DataFrame:
    """Return the columns to add to `table`. One whose name is taken gets the prefix `quorum_`."""

    def free_name(name: str) -> str:
        while name in table:
            name = f"quorum_{name}"
        return name

    results = labels.drop(columns="id") if "id" in table else labels
    if "label_set" in results:
        results = results.assign(label_set=results["label_set"].map(" | ".join))
    return results.rename(columns=free_name)
