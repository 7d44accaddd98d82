"""Reads one sheet of an xlsx workbook into a grid of cells."""

import datetime
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from labelquorum.data.names import as_text, name_key
from labelquorum.errors import InputError, examples
from labelquorum.readers.header import blank_as_missing, find_header

Merge = tuple[tuple[int, int], tuple[int, int]]  # the first and the last cell, as (row, column)


@dataclass(frozen=True)
class Sheet:
    """The values that a sheet shows. `cells` starts at A1, and row `header` names its columns."""

    name: str
    cells: pd.DataFrame
    header: int
    other_sheets: list[str]


def read_sheet(content: bytes, file: str, wanted: str | None) -> Sheet:
    """Return the sheet called `wanted`, or else the first that is visible and has several rows."""
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        sheet = _choose_sheet(book, file, wanted)
        others = [name for name in book.sheet_names if name != sheet.name]
    rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    cells = blank_as_missing(pd.DataFrame([list(map(_value, row)) for row in rows], dtype=object))
    header = find_header(cells, file)
    merges = sheet.merged_cell_ranges
    while header and cells.iloc[header - 1].count() > 1 and _groups(cells, header - 1, merges):
        header -= 1  # to the first row of a header of several
    for (top, left), (bottom, _) in merges:  # a cell that spans rows speaks for each of them
        if header <= top < min(bottom, len(cells)) and left < cells.shape[1]:
            cells.iloc[top : bottom + 1, left] = cells.iat[top, left]
    while _groups(cells, header, merges):
        cells.iloc[header + 1] = _names_in_groups(cells, header, merges)
        header += 1
    header = max([header, *(last[0] for first, last in merges if first[0] == header)])
    return Sheet(sheet.name, cells, header, others)


def sheet_names(path: Path) -> list[str]:
    """Return nothing for a file that is no workbook."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            return book.sheet_names
    except CalamineError, OSError:
        return []


def _choose_sheet(book: CalamineWorkbook, file: str, wanted: str | None) -> CalamineSheet:
    if wanted is not None:
        for name in book.sheet_names:
            if name_key(name) == name_key(wanted):
                return book.get_sheet_by_name(name, load_merged_cells=True)
        known = examples(book.sheet_names, 12)
        raise InputError(f"{file}: no sheet {wanted!r}; the sheets are {known}")
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
            if sheet.height > 1:
                return sheet
    return book.get_sheet_by_index(0, load_merged_cells=True)


def _value(cell: Any) -> Any:
    """Excel has one type for all numbers, and one for dates with and without a time."""
    if type(cell) is float and cell.is_integer():
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return cell


def _groups(cells: pd.DataFrame, row: int, merges: list[Merge]) -> bool:
    """Tell whether a merged cell in `row` stands over several columns that the next row names."""
    if row + 1 == len(cells):
        return False
    below = cells.iloc[row + 1]
    if not all(isinstance(cell, str) for cell in below.dropna()):
        return False
    spans = [(left, right) for (top, left), (_, right) in merges if top == row]
    return any(below.iloc[left : right + 1].count() > 1 for left, right in spans)


def _names_in_groups(cells: pd.DataFrame, row: int, merges: list[Merge]) -> pd.Series:
    """Return the names in the row below `row`. One that occurs twice gets its group's name before
    it."""
    groups = cells.iloc[row].copy()
    for (top, left), (_, right) in merges:
        if top == row and left < len(groups):
            groups.iloc[left : right + 1] = groups.iloc[left]
    names = cells.iloc[row + 1].combine_first(cells.iloc[row])
    for column in names.index[names.duplicated(keep=False) & names.notna() & groups.notna()]:
        names[column] = f"{as_text(groups[column])} {names[column]}"
    return names
