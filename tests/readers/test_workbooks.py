"""Workbooks are read as they look, and handed back with nothing lost."""

import datetime
import gzip
import io
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from labelquorum.errors import InputError
from labelquorum.readers.original import Original
from labelquorum.readers.tables import Dialect, parse_table
from labelquorum.reporting.spreadsheet import labelled_original


def workbook(rows, merges=(), before=()):
    book = openpyxl.Workbook()
    book.active.title = "Data"
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    for name, state, cell in before:
        sheet = book.create_sheet(name, 0)
        sheet.sheet_state, sheet["A1"] = state, cell
    book.active = book["Data"]
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def read(content, **dialect):
    return parse_table(content, "a.xlsx", Dialect(**dialect))


def hand_back(content, labels, suffix=".xlsx", item_of_row=None, **dialect):
    original = Original(suffix, np.frombuffer(content, np.uint8), Dialect(**dialect), item_of_row)
    return labelled_original(original, pd.DataFrame({"id": range(len(labels)), "label": labels}))


ROWS = [[1, "x", "p", "q"], [2, "y", "q", "p"]]
NAMES = ["id", "text", "ann", "bob"]


@pytest.mark.parametrize(
    ("header", "merges", "names"),
    [
        ([["Item", None, "Votes"], NAMES], ["A1:B1", "C1:D1"], NAMES),
        ([["id", "text", "Votes"], [None, None, "ann", "bob"]], ["A1:A2", "B1:B2", "C1:D1"], NAMES),
        ([["id", "text", "Votes"], [None, None, "ann", "bob"]], ["C1:D1"], NAMES),
        ([["Title"], [], ["Item", None, "Votes"], NAMES], ["A1:D1", "A3:B3", "C3:D3"], NAMES),
        ([[None, None, "Votes"], NAMES], ["C1:D1"], NAMES),
        ([["id", "Item"], [None, *NAMES[1:]]], ["A1:A2", "B1:D1"], NAMES),
        ([NAMES, []], ["A1:A2", "B1:B2", "C1:C2", "D1:D2"], NAMES),
        ([["a", None, "b"], ["n", "x", "n", "y"]], ["A1:B1", "C1:D1"], ["a n", "x", "b n", "y"]),
    ],
)
def test_merged_headers(header, merges, names):
    content = workbook([*header, *ROWS], merges)
    frame = read(content).frame
    assert (list(frame), frame.to_numpy().tolist()) == (names, ROWS)
    back = read(hand_back(content, ["a", "b"])["labels.xlsx"]).frame
    assert back[[*names, "label"]].to_numpy().tolist() == [[*ROWS[0], "a"], [*ROWS[1], "b"]]


def test_a_merged_header_over_columns_without_names_is_refused():
    with pytest.raises(InputError, match="merged"):
        read(workbook([["id", "text", "Votes"], *ROWS], ["C1:D1"]))


def test_a_cell_that_spans_rows_counts_for_each():
    content = workbook([["id", "label"], [1, "cat"], [2], [3]], ["B2:B3"])
    assert read(content).frame.label.fillna("").tolist() == ["cat", "cat", ""]


def test_the_sheet_that_was_read_is_named_with_the_others():
    before = [("Lists", "hidden", "secret"), ("Blank", "visible", None)]
    content = workbook([NAMES, *ROWS], before=before)
    assert read(content).notes == ("a.xlsx: read the sheet 'Data', and not 'Blank', 'Lists'.",)
    assert list(read(content, sheet="lists").frame) == ["secret"]
    with pytest.raises(InputError, match=r"no sheet 'Feb'.*'Data'"):
        read(content, sheet="Feb")


def test_cells_keep_their_types_in_a_mixed_column():
    cells = [1.5, "n/a", 2, True, datetime.datetime(2026, 1, 2)]
    frame = read(workbook([["a", "b"], *([cell, cell] for cell in cells)])).frame
    assert [(type(cell), cell) for cell in frame.b] == [(type(cell), cell) for cell in cells]


def test_escapes_are_decoded():
    content = workbook([["text"], ["a_x000D_\nb"], ["half_xD83D_"], ["_x005F_x000D_"]])
    assert read(content).frame.text.tolist() == ["a\r\nb", "half\ufffd", "_x000D_"]


def test_the_workbook_comes_back_whole_with_results_on_their_rows():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet("Notes").write("A1", "Keep me")
        sheet = book.add_worksheet("Data")
        clock = book.add_format({"num_format": "hh:mm"})
        sheet.write("B1", "Title")
        names = [{"header": name} for name in ("id", "at", "twice")]
        sheet.add_table("B3:D6", {"columns": names})
        for row, number in ((3, 7), (5, 8)):
            sheet.write(row, 1, number)
            sheet.write_datetime(row, 2, datetime.time(number, 30), clock)
            sheet.write_formula(row, 3, f"=B{row + 1}*2", None, number * 2)
            sheet.write_blank(row, 4, None, clock)
            sheet.write_blank(row, 9, None, clock)
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Data!$B$4:$B$6"})
        sheet.insert_chart("H2", chart)
    labels = ["=1+1", "a<b>&\x01_x000D_"]
    content = hand_back(buffer.getvalue(), labels, sheet="Data")["labels.xlsx"]

    assert read(content, sheet="Data").frame.to_dict("list") == {
        "id": [7, 8],
        "at": [datetime.time(7, 30), datetime.time(8, 30)],
        "twice": [14, 16],
        "label": labels,
    }
    sheet = openpyxl.load_workbook(io.BytesIO(content))["Data"]
    assert (sheet["D6"].value, sheet["C6"].number_format) == ("=B6*2", "hh:mm")
    assert (sheet["E4"].value, sheet["E4"].data_type) == ("=1+1", "s")
    (table,) = sheet.tables.values()
    assert (table.ref, table.autoFilter.ref, table.column_names[-1]) == ("B3:E6", "B3:E6", "label")
    before, after = zipfile.ZipFile(buffer), zipfile.ZipFile(io.BytesIO(content))
    changed = {name for name in before.namelist() if before.read(name) != after.read(name)}
    assert changed == {"xl/worksheets/sheet2.xml", "xl/tables/table1.xml"}


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda xml: re.sub(r' r="\w+"', "", xml),
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    ],
    ids=["no addresses", "prefixes"],
)
def test_sheets_as_other_programs_write_them(rewrite):
    source, buffer = zipfile.ZipFile(io.BytesIO(workbook([NAMES, *ROWS]))), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in source.namelist():
            part = source.read(name)
            archive.writestr(name, rewrite(part.decode()) if "sheet1" in name else part)
    content = hand_back(buffer.getvalue(), ["a", "b"])["labels.xlsx"]
    back = pd.read_excel(io.BytesIO(content), engine="openpyxl")
    assert back.to_numpy().tolist() == [[*ROWS[0], "a"], [*ROWS[1], "b"]]


def test_results_lie_beyond_merged_cells_and_formulas_without_values():
    merged = workbook([["id", "text"], [1, "x"], [2, "y"]], ["B1:C1", "B2:C2", "B3:C3"])
    formulas = workbook([["id", "text"], [1, "x", "=A2"], [2, "y", "=A3"]])
    for content, kept in ((merged, None), (formulas, "=A2")):
        back = io.BytesIO(hand_back(content, ["a", "b"])["labels.xlsx"])
        assert list(openpyxl.load_workbook(back).active.values)[1] == (1, "x", kept, "a")


def test_an_empty_row_of_one_column_gets_its_result_and_long_integers_stay_whole():
    content = hand_back(workbook([["text"], ["x"], [], ["z"]]), [1, 10**18 + 1, 3])["labels.xlsx"]
    assert read(content).frame.label.tolist() == [1, str(10**18 + 1), 3]


@pytest.mark.parametrize(
    ("suffix", "encode", "name"),
    [
        (".txt", lambda text: text.encode("utf-16"), "labels.tsv"),
        (".csv", lambda text: gzip.compress(text.encode()), "labels.csv"),
    ],
)
def test_a_text_file_comes_back_with_a_result_on_each_row_of_an_item(suffix, encode, name):
    text = 'id\tlabel\tquorum_label\n1\t"a\rb"\tp\n2\t=c\tq\n1\té\tr\n'
    content = hand_back(encode(text), ["x", "y"], suffix, np.array([0, 1, 0]))[name]
    back = pd.read_csv(io.BytesIO(content), sep="\t")
    assert back.label.tolist() == ["a\rb", "'=c", "é"]
    assert back.quorum_quorum_label.tolist() == ["x", "y", "x"]
