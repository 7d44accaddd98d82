"""Writes tables for spreadsheets, so that no text of the user's is run as a formula."""

import io
from collections.abc import Callable
from typing import Any

import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from labelquorum.data.names import FORMULA
from labelquorum.readers.original import Original


def defused(table: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before each text that starts like a formula."""
    return _with_formulas(table, lambda text: f"'{text}")


def restored(table: pd.DataFrame) -> pd.DataFrame:
    return _with_formulas(table, lambda text: text.removeprefix("'"))


def _with_formulas(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    def changed(cell: Any) -> Any:
        return change(cell) if isinstance(cell, str) and FORMULA.match(cell) else cell

    return table.apply(
        lambda column: column.map(changed) if column.dtype.kind == "O" else column
    ).rename(columns=changed)


def beside(original: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """The user's own columns, then the results. A result takes a prefix if its name is taken."""
    taken = {name.casefold() for name in original}
    results = labels.drop(columns="id") if "id" in taken else labels
    if "label_set" in results:
        results = results.assign(label_set=results["label_set"].map(" | ".join))
    return original.join(
        results.rename(columns=lambda name: f"quorum_{name}" if name.casefold() in taken else name)
    )


def as_csv(table: pd.DataFrame, delimiter: str, decimal_comma: bool) -> bytes:
    text = defused(table).to_csv(index=False, sep=delimiter, decimal="," if decimal_comma else ".")
    return text.encode("utf-8-sig")  # without the mark, Excel garbles accents


def as_xlsx(table: pd.DataFrame) -> bytes:
    def storable(cell: object) -> object:
        if isinstance(cell, int) and abs(cell) >= 10**15:  # Excel keeps 15 digits
            return str(cell)
        return ILLEGAL_CHARACTERS_RE.sub("", cell) if isinstance(cell, str) else cell

    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        table.map(storable).to_excel(writer, sheet_name="labels", index=False)
        for row in writer.sheets["labels"].iter_rows():
            for cell in row:
                if cell.data_type == "f":
                    cell.data_type = "s"
    return buffer.getvalue()


def labelled_original(original: Original, labels: pd.DataFrame) -> dict[str, bytes]:
    """The user's spreadsheet with the results, by file name; nothing if there was none."""
    if original.suffix is None:
        return {}
    table = original.table()
    joined = beside(table.frame, labels)
    content = (
        as_csv(joined, table.delimiter, table.decimal_comma) if table.delimiter else as_xlsx(joined)
    )
    return {f"labels{original.suffix}": content}
