"""Raw tables: the role of each column, and batches that are read with the roles of the fit."""

import io

import numpy as np
import pandas as pd
import pytest

from labelquorum.errors import InputError
from labelquorum.readers.cells import read_column
from labelquorum.readers.folder import Folder
from labelquorum.readers.items import read_items, read_part
from labelquorum.readers.looks import look_of
from labelquorum.readers.options import InputOptions
from labelquorum.readers.tables import Table

N = 120
RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 700, N), "D"))
SENTENCES = [f"the parcel number {k} came late" for k in range(N)]
TRUTH = RNG.choice(["stay", "leave"], N)
CUSTOMERS = pd.DataFrame(
    {
        "age": np.where(RNG.random(N) < 0.1, np.nan, RNG.integers(18, 80, N)),
        "plan": RNG.choice(["basic", "pro", None], N),
        "active": RNG.random(N) < 0.5,
        "joined": DAYS,
    }
)


def folder_of(frame, fitting=True, **options):
    return Folder(InputOptions(**options), fitting, given={"items": Table(frame, "X")})


def as_in_a_file(values):
    return pd.read_csv(io.StringIO(pd.Series(values).to_csv()), dtype="str").iloc[:, 1]


@pytest.mark.parametrize(
    ("name", "values", "look"),
    [
        ("age", RNG.integers(18, 80, N), "numbers"),
        ("income", RNG.integers(10_000, 99_999, N), "numbers"),
        ("salary", RNG.choice([30_000, 45_000, 62_500], N), "numbers"),
        ("word_freq_zip", RNG.random(N), "numbers"),
        ("education_num", RNG.integers(1, 16, N), "numbers"),
        ("paid", RNG.integers(0, 2, N), "numbers"),
        ("price", [f"${k * 37.5:,.2f}" for k in range(N)], "numbers"),
        ("weight", [*RNG.random(N - 2).astype(str), "N/A", "?"], "numbers"),
        ("weight", ["1.5", "2", "2.5", "3", "4", "about 5"], "numbers"),
        ("customerID", RNG.integers(0, 10**6, N), "ids"),
        ("order_no", RNG.permutation(10**5)[:N], "ids"),
        ("k", RNG.permutation(N) + 1000, "ids"),
        ("k", np.cumsum(RNG.integers(1, 9, N)), "ids"),
        ("k", RNG.integers(4 * 10**9, 9 * 10**9, N), "ids"),
        ("k", [f"T-{k}" for k in range(N)], "ids"),
        ("k", [f"{k:06}" for k in range(N)], "ids"),
        ("full_name", [f"Name{k} van der Berg" for k in range(N)], "names"),
        ("store_id", RNG.integers(1, 9, N), "codes"),
        ("Postal Code", RNG.integers(1000, 9999, N), "codes"),
        ("area", RNG.choice([94110, 60601, 10001], N), "codes"),
        ("doors", RNG.choice(["2", "3", "4", "5more"], N), "categories"),
        ("sex", RNG.choice(["m", "f"], N), "categories"),
        ("ok", RNG.choice(["Yes", "no", None], N), "booleans"),
        ("ok", RNG.random(N) < 0.5, "booleans"),
        ("at", DAYS, "dates"),
        ("at", DAYS.dt.strftime("%b %d, %Y"), "dates"),
        ("at", DAYS.dt.strftime("%Y%m%d").astype(int), "dates"),
        ("at", RNG.integers(1.6e12, 1.7e12, N), "dates"),
        ("at", DAYS.dt.strftime("%d/%m/%Y"), "day-first dates"),
        ("at", DAYS.dt.strftime("%m/%d/%y %I:%M %p"), "month-first dates"),
        ("at", DAYS.dt.strftime("01/%m/%Y"), "ambiguous dates"),
        ("order_date", RNG.integers(44_000, 46_000, N), "dates"),
        ("until", [*DAYS[1:].astype(str), "9999-12-31"], "dates"),
        ("version", [f"1.{k % 3 + 1}.{k % 4 + 10}" for k in range(N)], "categories"),
        ("said", SENTENCES, "free text"),
        ("vector", RNG.random((N, 3)).tolist(), "lists"),
        ("nothing", [None] * N, "empty"),
    ],
)
def test_a_column_looks_the_same_typed_and_as_text(name, values, look):
    for cells in (pd.Series(values), pd.Series(values, dtype=object), as_in_a_file(values)):
        assert look_of(Table(cells.to_frame(name), "X"), name) == look


@pytest.mark.parametrize(
    ("role", "cells"),
    [
        ("dates", ["2024-03-02", "2024/3/2", "2 Mar 2024", "March 2, 2024", "02.03.2024"]),
        ("dates", ["20240302", "45353", "1709337600", "1709337600000"]),
        ("dates", ["2024-03-02T01:00:00+01:00", "2024-03-02 00:00:00Z"]),
        ("day-first dates", ["02/03/2024", "2/3/24", "2024-03-02", "02-03-2024 00:00"]),
        ("month-first dates", ["03/02/2024", "3/2/24 12:00 AM", "2024-03-02"]),
        ("numbers", ["-1200.5", "-$1,200.50", "(1,200.5)", "1200.5-", "-1 200.5 €", "-1200.5%"]),
    ],
)
def test_spellings_of_one_value(role, cells):
    read = read_column(Table(pd.DataFrame({"c": [*cells, "N/A", None]}), "X"), "c", role)
    expected = -1200.5 if role == "numbers" else pd.Timestamp("2024-03-02")
    assert read[:-2].tolist() == [expected] * len(cells)
    assert read[-2:].isna().all()


def test_every_format_gives_the_same_table(read, tmp_path):
    CUSTOMERS.to_excel(sheet := io.BytesIO(), index=False)
    files = {
        "items.parquet": CUSTOMERS.to_parquet(),
        "items.csv": CUSTOMERS.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
        "items.jsonl": CUSTOMERS.to_json(orient="records", lines=True, date_format="iso"),
        "items.xlsx": sheet.getvalue(),
    }
    expected = read_items(folder_of(CUSTOMERS)).table
    assert expected.age.equals(CUSTOMERS.age)
    assert (expected.joined == CUSTOMERS.joined).all()
    for name, content in files.items():
        pd.testing.assert_frame_equal(read({name: content}, classes=2)[1].table, expected)
        (tmp_path / name).unlink()


def test_labels_and_their_copies_are_no_features():
    votes = np.where(RNG.random(N) < 0.3, "stay", TRUTH)
    frame = CUSTOMERS.assign(
        t=TRUTH,
        gpt=votes,
        outcome=(TRUTH == "stay") * 7.5,
        gpt_code=(votes == "stay").astype(int),
        intern=RNG.choice(["Stay", "leave"], N),
        annotator=RNG.choice(["p", "q"], N),
        true_class=RNG.integers(0, 3, N),
        product_category=RNG.choice(["toys", "books"], N),
        good_sign=(TRUTH == "stay") ^ (np.arange(N) % 12 == 0),
        shop="north",
    )
    folder = folder_of(frame, truth="t", votes="gpt")
    assert set(read_items(folder).feature_columns) == {*CUSTOMERS, "product_category", "good_sign"}
    assert "numbers: age; categories: plan, product_category" in folder.notes[0]
    assert "outcome (copies of the truth)" in folder.notes[1]
    assert "shop (constant)" in folder.notes[1]
    with pytest.raises(InputError, match="cannot be features"):
        read_items(folder_of(frame, truth="t", columns="age+t"))


def test_from_python_only_the_labels_themselves_are_left_out():
    frame = CUSTOMERS.assign(outcome=(TRUTH == "stay").astype(int), cause=TRUTH == "leave")
    folder = folder_of(frame)
    folder.given["votes"] = Table(frame[["outcome"]], "y")
    assert read_items(folder).columns["left out"] == ["outcome"]


def test_images_under_another_name_are_not_passed_over(read):
    files = {"a.png": "", "items.csv": "path,size\na.png,1\nb.png,2\n"}
    with pytest.raises(InputError, match="name that column image"):
        read(files, classes=2)
    assert read(files, classes=2, columns="size")[1].kind == "vectors"


def test_a_copy_of_a_truth_file_is_left_out(read):
    items = CUSTOMERS.assign(outcome=TRUTH == "stay").to_csv(index_label="id")
    truth = pd.DataFrame({"label": TRUTH}).sample(80, random_state=0).to_csv(index_label="id")
    roles = read({"items.csv": items, "truth.csv": truth}, classes=2)[1].columns
    assert roles["left out"] == ["outcome"]


def test_columns_overrides_the_looks():
    frame = pd.DataFrame({"zip": RNG.integers(1000, 9999, N), "label": np.arange(N), "other": 1})
    items = read_items(folder_of(frame, columns="zip+label"))
    assert np.array_equal(items.vectors, frame[["zip", "label"]])


def test_numbers_that_float32_would_blur_stay_exact():
    frame = pd.DataFrame({"latitude": 48.137 + RNG.random(N) / 1e4})
    assert read_items(folder_of(frame)).table.equals(frame)


def test_a_batch_is_read_with_the_roles_of_the_fit():
    fitted = CUSTOMERS.assign(joined=DAYS.dt.strftime("%d/%m/%Y"))
    roles = read_items(folder_of(fitted)).columns
    batch = pd.DataFrame({"Joined": ["01/02/2024"], "plan": [7], "active": [1], "age": [None]})
    folder = folder_of(batch.assign(text="not in the fit"), fitting=False)
    items = read_part(folder, folder.items, folder.ids, 0, roles)
    assert items.texts is None
    assert items.table.iloc[0, 1:].tolist() == ["7", "true", pd.Timestamp("2024-02-01")]
    for frame, message in [(batch.assign(age="old"), "not numbers"), (batch[["age"]], "no column")]:
        with pytest.raises(InputError, match=message):
            read_part(folder, Table(frame, "batch"), folder.ids, 0, roles)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (DAYS.dt.strftime("01/%m/%Y"), "cannot be told apart"),
        ([*map(str, RNG.random(N - 1)), "12 kg"], "'12 kg'"),
        ([*DAYS[1:].astype(str), "soon"], "'soon'"),
    ],
)
def test_doubtful_columns_are_refused_unless_a_text_leads(column, message):
    frame = CUSTOMERS.assign(doubtful=column)
    with pytest.raises(InputError, match=message):
        read_items(folder_of(frame))
    assert read_items(folder_of(frame.assign(text=SENTENCES))).texts == SENTENCES


def test_a_column_of_lists_gives_the_vectors(read, tmp_path):
    vectors = RNG.random((N, 4)).astype(np.float32)
    frame = pd.DataFrame({"embedding": vectors.tolist(), "label": np.eye(N, 2).tolist()})
    files = {
        "items.parquet": frame.to_parquet(),
        "items.jsonl": frame.to_json(orient="records", lines=True),
        "items.csv": frame.to_csv(index=False),
    }
    for name, content in files.items():
        assert read({name: content}, classes=2)[1].vectors == pytest.approx(vectors, abs=1e-6)
        (tmp_path / name).unlink()
    frame.loc[99, "embedding"] = None
    with pytest.raises(InputError, match=r"do not hold a list.*'100'"):
        read_items(folder_of(frame))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["text", "numbers", "categories"])
def test_identical_items_share_a_side_of_the_holdout(kind, seed):
    twin = np.random.default_rng(seed).integers(0, 50, N)
    frame = {
        "text": {
            "text": [
                SENTENCES[k].upper() if row % 2 else SENTENCES[k] for row, k in enumerate(twin)
            ]
        },
        "numbers": {"a": twin % 7, "b": twin // 7},
        "categories": {"a": [f"a{k % 7}" for k in twin], "b": twin // 7, "row_id": range(N)},
    }[kind]
    held_out = read_items(folder_of(pd.DataFrame(frame), holdout=0.25, seed=seed)).held_out
    assert not set(twin[held_out]) & set(twin[~held_out])
    assert abs(held_out.sum() - N / 4) <= 1


def test_without_repeats_a_seed_holds_out_what_it_always_did():
    items = read_items(folder_of(pd.DataFrame({"text": SENTENCES[:20]}), holdout=0.25, seed=3))
    assert np.flatnonzero(items.held_out).tolist() == [5, 6, 9, 10, 13]
