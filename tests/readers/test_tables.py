"""A file as users save it gives the same table as a clean one."""

import csv
import gzip
import io
import json
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from labelquorum.errors import InputError
from labelquorum.readers.formats import find_items, find_table
from labelquorum.readers.tables import Dialect, Table, count_rows, read_table, stream_parquet

TABLE = pd.DataFrame({"id": ["007", "8", "x"], "text": ["NA", 'café, "naïve"; thé\nb', "'a'; 'b'"]})
CSV = TABLE.to_csv(index=False)
TSV = TABLE.to_csv(index=False, sep="\t")
RECORDS = TABLE.to_dict("records")
LINES = TABLE.to_json(orient="records", lines=True)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **dialect):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, Dialect(**dialect))

    return read


def columns(table):
    return table.frame.astype(object).where(table.frame.notna(), None).to_dict("list")


FILES = [
    ("a[1].csv", CSV),
    ("a.CSV.GZ", gzip.compress(CSV.encode())),
    ("a.csv", CSV.replace("id,text\n", "id,text\r\r\n")),
    ("a.csv", "sep=;\n" + TABLE.to_csv(index=False, sep=";")),
    ("a.csv", TABLE.to_csv(index=False, sep="|")),
    ("a.csv", "Export, March\n" + TABLE.to_csv(index=False, sep=";")),
    ("a.csv", "Reviews\n" + CSV),
    ("a.csv", TABLE[:1].to_csv(index=False) + TABLE[1:].to_csv(index=False)),
    ("a.csv", TSV),
    ("a.tsv", CSV),
    ("a.txt", TSV.encode("utf-16")),
    ("a.csv", b"\xfe\xff" + CSV.encode("utf-16-be")),
    ("a.csv", CSV.encode("utf-8-sig")),
    ("a.json", json.dumps(RECORDS, indent=2)),
    ("a.json", json.dumps({"count": 3, "data": RECORDS})),
    ("a.json", LINES),
    ("a.jsonl", json.dumps(RECORDS)),
    ("a.ndjson", LINES.replace("\n", "\r\n\r\n")),
    ("a.jsonl.gz", gzip.compress(LINES.encode("utf-8-sig"))),
    ("a[1].parquet", TABLE.to_parquet()),
]


@pytest.mark.parametrize(("name", "content"), FILES, ids=range(len(FILES)))
@pytest.mark.parametrize("dialect", [{}, {"encoding": "cp1252", "delimiter": ";"}])
def test_a_file_is_read_as_it_shows_whatever_is_set_for_another(read, name, content, dialect):
    assert columns(read(name, content, **dialect)) == TABLE.to_dict("list")


@pytest.mark.parametrize("encoding", ["cp932", "utf-16-le", "utf-16-be", "iso-2022-jp"])
def test_an_encoding_that_is_set_reads_an_unmarked_file(read, encoding):
    content = "id,text\n1,東京\n".encode(encoding)
    assert columns(read("a.csv", content, encoding=encoding))["text"] == ["東京"]


@pytest.mark.parametrize("seed", range(60))
def test_what_a_csv_writer_writes_comes_back(read, seed):
    draw = random.Random(seed)
    pieces = ["a", "é", " ", ",", ";", "|", "\t", '"', "'", "\n", "'a'; 'b'", "\\", "😀"]
    names = ["text", "b", "c", "d"][: draw.randint(1, 4)]
    rows = [
        ["".join(draw.sample(["x", *draw.choices(pieces, k=4)], 5)) for _ in names]
        for _ in range(draw.choice([1, 3, 30, 300]))
    ]
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    file = io.StringIO()
    csv.writer(file, delimiter=draw.choice(",;\t|"), quoting=quoting).writerows([names, *rows])
    assert read("a.csv", file.getvalue()).frame.to_numpy().tolist() == rows


@pytest.mark.parametrize(
    "texts",
    [
        ['"Never closed', "plain", "more"],
        ['"Opens here', "plain", 'a 12"'],
        ['"Great" she said', '"Whole"', 'an "inner" one'],
    ],
)
def test_quotes_in_an_unquoted_tsv_are_text(read, texts):
    lines = [f"{k}\t{text}\tv\n" for k, text in enumerate(texts)]
    assert columns(read("a.tsv", "id\ttext\tvote\n" + "".join(lines)))["text"] == texts
    with_short_row = "id\ttext\tvote\n" + "".join(lines) + "9\tshort\n"
    assert columns(read("a.tsv", with_short_row))["text"] == [*texts, "short"]


@pytest.mark.parametrize(
    "texts",
    [
        ["'a'; 'b'", "'c'; 'd'", "'e'; 'f'"],
        ["Good, cheap", "Bad, dear", "Fine, I think"],
        ["plain", "a;b", "c,d,e", "plain"],
        ['"Great" she said', "plain"],
    ],
)
@pytest.mark.parametrize("name", ["text", "Comment"])
def test_one_column_of_texts_is_not_cut(read, name, texts):
    assert columns(read("a.csv", "\n".join([name, *texts]))) == {name: texts}


def test_an_empty_row_in_one_column_keeps_the_later_rows_in_place(read):
    table = read("a.csv", 'label\n\ncat\n""\ndog\n\n\n')
    assert columns(table) == {"label": [None, "cat", None, "dog"]}
    assert [table.positions(n) is not None for n in (3, 4, 6, 7)] == [False, True, True, False]
    assert columns(read("a.csv", 'text\na\n""\n\n')) == {"text": ["a", None]}
    assert columns(read("a.csv", "Reviews\n\ntext\na\n")) == {"text": ["a"]}
    assert columns(read("a.csv", "label\n\ntext\na\n")) == {"label": [None, "text", "a"]}
    assert columns(read("a.csv", "id\n1\n\n2\n")) == {"id": ["1", "2"]}


def test_empty_rows_of_votes_count_where_they_make_up_the_items(read):
    table = read("a.csv", "a,b\nx,y\n,\ny,\n,\n")
    assert table.positions(4).tolist() == [0, 2]
    assert table.positions(5) is None


def test_short_rows_do_not_make_another_mark_the_delimiter(read):
    assert columns(read("a.csv", "id,tags,approve\n1,a;b\n2,c;d\n3,e;f\n"))["tags"][0] == "a;b"
    assert list(read("a.tsv", "Title\nid\ta\tb\n1\tx\n2\ty\n").frame) == ["id", "a", "b"]


def test_notes_above_a_gap_and_short_rows(read):
    table = read("a.csv", "Made,2026-01-02\nBy,export\n\nid,text,a,b\n1,x,p,q\n2,y,p,q\n3,z\n")
    assert columns(table)["b"] == ["q", "q", None]
    assert table.notes == ("a.csv: the header is row 4.",)


@pytest.mark.parametrize("above", ["Item,,Votes,", "Made on,2026-01-02"])
def test_a_row_above_a_header_with_a_known_name(read, above):
    assert list(read("a.csv", f"{above}\nid,text,a,b\n1,x,p,q\n").frame) == ["id", "text", "a", "b"]


def test_a_comma_is_a_decimal_mark_where_it_can_be_nothing_else(read):
    table = read("a.tsv", "a\tb\tc\n1,5\t1,500\t1,5\n2,250\t2\t2.5\n")
    numbers = [table.numbers(name) for name in "abc"]
    np.testing.assert_array_equal(numbers, [[1.5, 2.25], [np.nan, 2], [np.nan, 2.5]])


def test_half_an_emoji_is_replaced_and_nested_cells_stay(read):
    record = {"text": "a\ud83d", "data": {"k": ["\ude00 😀", "\\ud83d"]}, "n": 2**62 + 1}
    assert columns(read("a.jsonl", json.dumps(record))) == {
        "text": ["a\ufffd"],
        "data": [{"k": ["\ufffd 😀", "\\ud83d"]}],
        "n": [2**62 + 1],
    }
    half = "text\na\ud83d\n".encode("utf-16", "surrogatepass")
    assert columns(read("a.txt", half)) == {"text": ["a\ufffd"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,text\n1,ok\n2,"a\n3,b\n4,"c" d\n', "line 3 opens a quote"),
        ("a.csv", "id,text\n" + "1,a\n" * 3000 + "2,b, c,d\n", r"more cells.*\(1: '3002'\)"),
        ("a.csv", CSV.encode("cp1252"), "set encoding="),
        ("a.csv", CSV.encode("utf-16-le")[:30], "set encoding="),
        ("a.csv", "\n \n", "is empty"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "cannot be read"),
        ("a.jsonl", '{"a": 1}\n\n{"a": \n', "line 3"),
        ("a.json", TABLE.to_json(), 'orient="records"'),
        ("a.json", '["a", "b"]', "an object for each row"),
        ("a.xlsx", CSV, "cannot be read"),
        ("a.doc", CSV, "a table must be"),
    ],
    ids=range(11),
)
def test_a_refusal_names_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_numbers_are_exact_and_other_text_is_nan():
    values = np.random.default_rng(0).normal(size=200) * 10.0 ** np.arange(-100, 100)
    texts = [*map(str, values), " +1. ", "\N{MINUS SIGN}.5", "-Inf", "1E3", "1_0", "x", None]
    numbers = Table(pd.DataFrame({"a": texts}), "a").numbers("a")
    np.testing.assert_array_equal(numbers, [*values, 1, -0.5, -np.inf, 1000, *[np.nan] * 3])


@pytest.mark.parametrize("size", [1, 4, 7, 100])
@pytest.mark.parametrize("name", ["parts[1].parquet", "parts"])
def test_parquet_parts_are_one_table_whole_and_streamed(tmp_path, name, size):
    folder = tmp_path / name
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    ends = [0, 3, 3, 10, 11, 12, 13, 14, 15, 16, 17, 28]
    for k in range(11):
        ids = np.arange(ends[k], ends[k + 1])
        part = pa.table({"id": ids, "vector": [[float(i), 1.0] for i in ids]})
        pq.write_table(part, folder / f"part.{k}.parquet")
    assert find_items(folder) == folder
    assert count_rows(folder) == 28
    batches = [table.frame for table in stream_parquet(folder, Dialect(), size)]
    assert {len(batch) for batch in batches[:-1]} <= {size}
    for frame in (pd.concat(batches), read_table(folder, Dialect()).frame):
        assert frame.id.tolist() == list(range(28))
        assert np.stack(frame.vector).tolist() == [[i, 1] for i in range(28)]


def test_partitions_become_columns(tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "city": ["a/b", "São Paulo", None]})
    frame.to_parquet(tmp_path / "items", partition_cols=["city"])
    table = read_table(find_items(tmp_path), Dialect())
    assert dict(zip(*columns(table).values(), strict=True)) == {1: "a/b", 2: "São Paulo", 3: None}


def test_different_tables_are_not_parts(tmp_path):
    TABLE.to_parquet(tmp_path / "texts.parquet")
    TABLE.rename(columns={"text": "label"}).to_parquet(tmp_path / "gold.parquet")
    with pytest.raises(InputError, match="not parts of one table"):
        read_table(find_items(tmp_path), Dialect())


def test_a_table_is_found_before_notes_of_the_same_name(tmp_path):
    for name in ("Votes.csv.gz", "votes.txt", "gold.json", "votes.old.csv"):
        (tmp_path / name).touch()
    assert [find_table(tmp_path, stem).name for stem in ("votes", "gold")] == [
        "Votes.csv.gz",
        "gold.json",
    ]
