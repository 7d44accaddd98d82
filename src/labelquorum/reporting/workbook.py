"""Adds columns to a sheet of the user's workbook, and leaves all else in the file as it is.

The sheet's XML is edited in place. A library that loads and saves the whole workbook, such as
openpyxl, drops the values of formulas and what it does not know of charts and drawings.
"""

import io
import math
import posixpath
import re
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries

from labelquorum.readers.tables import Table

SHEET_DATA = re.compile(r"<(\w+:|)sheetData[^>]*>(.*)</\1sheetData>", re.DOTALL)
ROW = re.compile(r"<(?:\w+:)?row\b([^>]*?)(?:/>|>(.*?)</(?:\w+:)?row>)", re.DOTALL)
EMPTY_CELL = re.compile(r"<((?:\w+:)?c)\b([^>]*?)(?:/>|></\1>)")
CELL = re.compile(r"<(?:\w+:)?c\b([^>]*)>")
MERGE = re.compile(r'mergeCell ref="([^"]+)"')
ADDRESS = re.compile(r"""\sr=["']([A-Z]*)(\d+)["']""")
# What XML cannot hold or would change, and text that looks like Excel's escape for those.
UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def with_columns(workbook: bytes, table: Table, columns: pd.DataFrame) -> bytes:
    """Return `workbook`, from which `table` was read, with `columns` to the right of its last
    column."""
    assert table.layout is not None
    header = table.layout.header + 1
    added = dict(zip(table.layout.rows + 1, columns.itertuples(index=False), strict=True))
    added[header] = tuple(columns)
    with ZipFile(io.BytesIO(workbook)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    path = _sheet_path(parts, table.sheet)
    sheet, used = _with_cells(parts[path].decode(), added)

    # A filter or an Excel table must take in the results, or sorting it would leave them behind.
    parts[path] = _widened(sheet, "dimension|autoFilter", used, len(columns.columns)).encode()
    for related in _relations(parts, path).values():
        if "/tables/" in related:
            xml = _widened_table(parts[related].decode(), header, used, list(columns))
            parts[related] = xml.encode()
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _relations(parts: dict[str, bytes], path: str) -> dict[str, str]:
    """Return the parts that the part at `path` refers to, by the ids that it uses for them."""
    folder, name = posixpath.split(path)
    listing = parts.get(posixpath.join(folder, "_rels", f"{name}.rels"), b"<none/>")
    return {
        link.attrib["Id"]: posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"]))[
            1:
        ]
        for link in ElementTree.fromstring(listing)
        if link.get("TargetMode") != "External"
    }


def _sheet_path(parts: dict[str, bytes], name: str | None) -> str:
    sheets = ElementTree.fromstring(parts["xl/workbook.xml"]).iterfind("{*}sheets/*")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    return _relations(parts, "xl/workbook.xml")[link]


def _with_cells(sheet: str, added: dict[int, tuple[Any, ...]]) -> tuple[str, int]:
    """Return the sheet with the cells `added` to the rows of those numbers, and the width that it
    had."""
    data = SHEET_DATA.search(sheet)
    assert data is not None
    prefix = data[1]
    rows: dict[int, tuple[str, str]] = {}
    number = 0
    for attributes, cells in ROW.findall(data[2]):
        address = ADDRESS.search(attributes)
        number = int(address[2]) if address else number + 1
        rows[number] = re.sub(r"""\s(r|spans)=["'][^"']*["']""", "", attributes), cells
    merges = [range_boundaries(cells) for cells in MERGE.findall(sheet, data.end())]
    used = max(
        [_width(cells) for _, cells in rows.values()]
        + [right for _, _, right, bottom in merges if bottom >= min(added)]
    )

    def if_left_of_results(empty: re.Match[str]) -> str:
        return empty[0] if 0 < _column(empty[2]) <= used else ""

    written = []
    for number in sorted(rows.keys() | added.keys()):
        attributes, cells = rows.get(number, ("", ""))
        if number in added:
            if ADDRESS.search(cells):
                cells = EMPTY_CELL.sub(if_left_of_results, cells)
            for column, value in enumerate(added[number], used + 1):
                cells += _cell(prefix, f"{get_column_letter(column)}{number}", value)
        written.append(f'<{prefix}row r="{number}"{attributes}>{cells}</{prefix}row>')
    return sheet[: data.start(2)] + "".join(written) + sheet[data.end(2) :], used


def _column(attributes: str) -> int:
    """Return the number of a cell's column, or 0 if the cell does not give its address."""
    address = ADDRESS.search(attributes)
    return column_index_from_string(address[1]) if address else 0


def _width(cells: str) -> int:
    """Return the number of the last column of a row that holds more than a format."""
    filled = CELL.findall(EMPTY_CELL.sub("", cells))
    return (_column(filled[-1]) or len(CELL.findall(cells))) if filled else 0


def _cell(prefix: str, address: str, value: Any) -> str:
    """Text is stored as text, whatever it starts with."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        kind, content = "b", f"<{prefix}v>{int(value)}</{prefix}v>"
    elif isinstance(value, int | float) and math.fabs(value) < 1e15:  # Excel keeps 15 digits
        kind, content = "n", f"<{prefix}v>{value}</{prefix}v>"
    else:
        text = escape(UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value)))
        kind = "inlineStr"
        content = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
    return f'<{prefix}c r="{address}" t="{kind}">{content}</{prefix}c>'


def _widened(xml: str, elements: str, used: int, added: int) -> str:
    """Make the ranges of `elements` that reach column `used` take in `added` more columns."""

    def widen(match: re.Match[str]) -> str:
        left, top, right, bottom = range_boundaries(match[2])
        if right is None or right < used:
            return match[0]
        last = get_column_letter(max(right, used + added))
        return f"{match[1]}{get_column_letter(left)}{top or ''}:{last}{bottom or ''}"

    return re.sub(rf'(<(?:\w+:)?(?:{elements})\b[^>]*?\sref=")([^"]+)', widen, xml)


def _widened_table(xml: str, header: int, used: int, names: list[str]) -> str:
    """Add the columns `names` to an Excel table, if they start beside its header."""
    table = ElementTree.fromstring(xml)
    _, top, right, _ = range_boundaries(table.attrib["ref"])
    if (top, right) != (header, used) or table.get("tableType") == "queryTable":
        return xml
    ids = [int(column.attrib["id"]) for column in table.iterfind("{*}tableColumns/*")]

    def with_names(end: re.Match[str]) -> str:
        numbered = enumerate(names, max(ids) + 1)
        columns = [
            f'<{end[1]}tableColumn id="{k}" name={quoteattr(name)}/>' for k, name in numbered
        ]
        return "".join(columns) + end[0]

    xml = re.sub(r'(tableColumns count=")\d+', rf"\g<1>{len(ids) + len(names)}", xml)
    xml = re.sub(r"</(\w+:|)tableColumns>", with_names, xml)
    return _widened(xml, "table|autoFilter", used, len(names))
