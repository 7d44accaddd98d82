"""The review as a workbook: the user's own columns, and a dropdown for the answer."""

import datetime
import io
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from labelquorum.data.names import name_key
from labelquorum.data.reviews import CANNOT_TELL, CONFIRM, MAX_CELL, NEW_CLASS, SHEET, SUGGESTIONS
from labelquorum.readers.images import thumbnail
from labelquorum.readers.shown import Shown

FIRST = ["label", *SUGGESTIONS, "confidence"]
PICTURE, PICTURE_SIDE, MAX_PICTURES = "picture", 128, 2000
NARROWEST, WIDEST = 8, 60  # characters
LARGEST_EXACT = 10**15  # Excel rounds longer integers
HELP = (
    f'Choose the class, or "{CONFIRM}" if the suggestion is right, or "{CANNOT_TELL}". '
    f'To add a class, type "{NEW_CLASS} NAME". Go from the top, and stop where you like.'
)


def review_workbook(review: pd.DataFrame, shown: Shown, classes: dict[str, str]) -> bytes:
    """Return the xlsx file. `classes` maps each name to what a reviewer should know of it."""
    table, file = _arranged(review, shown), io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        # With a fixed date, the same review gives the same file.
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})
        heading = book.add_format({"bold": True, "bottom": 1})
        plain = {"text_wrap": True, "valign": "top"}
        styles: dict[str, dict[str, Any]] = {
            "label": {
                "num_format": "@",
                "bg_color": "#FFF6D5",
                "border": 1,
                "border_color": "#CCCCCC",
            },
            "confidence": {"num_format": "0%"},
        }
        sheet, listing = book.add_worksheet(SHEET), book.add_worksheet("classes")
        for place, (name, cells) in enumerate(table.items()):
            style = book.add_format(plain | styles.get(str(name), {}))
            sheet.set_column(place, place, _width([name, *(classes if place == 0 else cells)]))
            _write(sheet, 0, place, name, heading)
            for row, cell in enumerate(cells, 1):
                _write(sheet, row, place, cell, style)
        sheet.freeze_panes(1, 1)
        if shown.images:
            _add_pictures(sheet, table.columns.get_loc(PICTURE), shown)

        choices = {
            CONFIRM: "The suggestion is right.",
            CANNOT_TELL: "No class can be told.",
        } | classes
        listing.write_row(0, 0, ["answer", "meaning"], heading)
        for row, pair in enumerate(choices.items(), 1):
            for place, cell in enumerate(pair):
                _write(listing, row, place, cell, None)
        listing.set_column(0, 0, _width(list(choices)))
        listing.set_column(1, 1, 2 * WIDEST)
        dropdown = {"validate": "list", "source": f"=classes!$A$2:$A${len(choices) + 1}"}
        sheet.data_validation(1, 0, max(len(table), 1), 0, dropdown | {"show_error": False})
        sheet.write_comment(0, 0, HELP, {"x_scale": 2})
        listing.write_string(len(choices) + 2, 1, HELP)
    return file.getvalue()


def _arranged(review: pd.DataFrame, shown: Shown) -> pd.DataFrame:
    """Put the answer first, then the item, and last what only the next run needs."""
    ours = review.drop(columns="text", errors="ignore").reset_index(drop=True)
    theirs = shown.columns.reset_index(drop=True)
    taken = {*map(name_key, ours), PICTURE}
    same_id = [
        name
        for name in theirs
        if name_key(name) == "id" and theirs[name].astype("str").equals(ours["id"].astype("str"))
    ]
    theirs = theirs.drop(columns=same_id)
    theirs = theirs.rename(
        columns=lambda name: f"{name} (yours)" if name_key(name) in taken else name
    )
    if shown.images:
        theirs.insert(0, PICTURE, None)
    first = [name for name in FIRST if name in ours]
    return pd.concat(
        [
            ours[first[:2]],
            theirs.iloc[:, :1],
            ours[first[2:]],
            theirs.iloc[:, 1:],
            ours.drop(columns=first),
        ],
        axis=1,
    )


def _add_pictures(sheet: Worksheet, place: int, shown: Shown) -> None:
    sheet.set_column_pixels(place, place, PICTURE_SIDE + 4)
    for row, image in enumerate((shown.images or [])[:MAX_PICTURES], 1):
        sheet.set_row_pixels(row, PICTURE_SIDE + 4)
        picture = {"image_data": io.BytesIO(thumbnail(image, PICTURE_SIDE)), "object_position": 1}
        sheet.insert_image(row, place, "item.jpg", picture | {"x_offset": 2, "y_offset": 2})


def _width(cells: list[Any]) -> float:
    return float(np.clip(max(len(_text(cell)) for cell in cells) + 2, NARROWEST, WIDEST))


def _write(sheet: Worksheet, row: int, place: int, cell: Any, style: Any) -> None:
    """Write numbers as numbers, and all else as text, which no spreadsheet runs."""
    if _is_number(cell):
        sheet.write_number(row, place, float(str(cell)), style)
    elif _text(cell):
        sheet.write_string(row, place, _text(cell), style)
    else:
        sheet.write_blank(row, place, None, style)


def _is_number(cell: Any) -> bool:
    is_numeric = isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
    return is_numeric and abs(cell) < LARGEST_EXACT


def _text(cell: Any) -> str:
    if not isinstance(cell, list) and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:.6g}"
    text = str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.date) else str(cell)
    # XlsxWriter would take a text between <r> and </r> for its own markup.
    return f" {text[:MAX_CELL]}" if text.startswith("<r>") else text[:MAX_CELL]
