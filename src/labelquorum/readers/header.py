"""Finds the header in the grid of cells that a CSV file or a sheet holds."""

from dataclasses import dataclass

import pandas as pd

from labelquorum.data.names import as_text, name_key
from labelquorum.errors import InputError, refuse

MAX_TITLE_ROWS = 5
SAMPLE_ROWS = 1000  # enough to tell the header
KNOWN = {"id", "text", "label"}  # names that show a row to be the header
NAMING_COLUMNS = {"id", "name", "image"}  # these say what a row is, so its place does not matter


@dataclass(frozen=True)
class Layout:
    """Where a table lies in its grid. Rows and columns count from 0."""

    header: int
    rows: pd.Index  # the row of the grid that holds each row of the table
    height: int  # the grid's rows, with the empty ones


def blank_as_missing(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the grid, with every cell missing that holds no more than spaces."""
    return cells.mask(cells.apply(lambda column: column.astype("str").str.strip() == ""))


def find_header(cells: pd.DataFrame, name: str) -> int:
    """Return the row that names the columns: the first with several cells, unless it is only a
    note."""
    filled = blank_as_missing(cells.dropna(how="all").head(SAMPLE_ROWS)).notna()
    filled = filled.loc[filled.any(axis=1), filled.any()]
    if filled.empty:
        raise InputError(f"{name} is empty")
    counts = filled.sum(axis=1)
    top = counts.head(MAX_TITLE_ROWS + 1)
    if filled.iloc[:2].to_numpy().tolist() == [[False, True], [True, True]]:
        return top.index[0]  # one column beside an unnamed index
    if filled.shape[1] == 1:  # a title can be told from the name only by a gap and a known name
        column = cells[filled.columns[0]]
        below_gap = [row for row in top.index[1:] if row - 1 not in top.index]
        named = [row for row in [top.index[0], *below_gap] if name_key(str(column[row])) in KNOWN]
        return named[0] if named else top.index[0]

    # Notes and groups of columns leave columns without a name. So may a faulty header, and
    # therefore a wider row below counts only if it follows an empty row, or holds a known name.
    first = (top > 1).idxmax()
    widest = (top == counts.max()).idxmax()
    if widest > first and not filled.loc[first].iloc[1:].all():
        follows_gap = widest - 1 not in top.index and top[widest] > top[first] + 1
        names = {name_key(str(cell)) for cell in cells.loc[widest]}
        if follows_gap or names & KNOWN:
            return widest
    return first


def under_header(grid: pd.DataFrame, header: int, name: str) -> tuple[pd.DataFrame, Layout]:
    """Return the table below row `header`, without its empty rows and the columns that have no
    name."""
    cells = blank_as_missing(grid.iloc[header:]).dropna(how="all", axis=1)
    named = cells.iloc[0].notna()
    names = [as_text(cell) or "" for cell in cells.iloc[0][named]]
    body = cells.iloc[1:]
    nameless = body.loc[:, ~named].drop(columns=cells.columns[0], errors="ignore")
    refuse(
        nameless.dropna(how="all").index + 1,
        name,
        "rows have more cells than the header has names",
        "Give each column a name in one row, with no merged cells. In a CSV file, quote the "
        "texts that hold the delimiter, or set delimiter.",
    )
    counting = [str(k) for k in range(len(names))]  # what pandas writes for unnamed columns
    if pd.to_numeric(pd.Series(names), errors="coerce").notna().all() and names != counting:
        raise InputError(
            f"{name}: the first row is all numbers. Add a header that names the columns."
        )
    frame = body.loc[:, named].set_axis(names, axis=1)
    if len(names) > 1:
        frame = frame.dropna(how="all").drop(index=_repeated_headers(frame))
    elif name_key(names[0]) in NAMING_COLUMNS:
        frame = frame.dropna()
    else:  # an empty row is a missing value; at the end, only if it is written as ""
        is_quoted = (grid.count(axis=1) == 1) & (grid[0] == "")
        frame = frame.loc[: max([cells.last_valid_index(), *grid.index[is_quoted]])]
    return frame, Layout(header, frame.index, len(grid))


def _repeated_headers(frame: pd.DataFrame) -> list[int]:
    """Return the rows that repeat the header, as where files were joined end to end."""
    names = list(frame.columns)
    suspects = frame[frame.iloc[:, 0].isin(names[:1])]
    return [number for number, *cells in suspects.itertuples() if cells == names]
