import numpy as np
import pandas as pd
import pytest

from labelquorum.data.items import Attributes
from labelquorum.errors import InputError
from labelquorum.readers.rules import parse_rules

ITEMS = """id,text,age,job,member,joined,zip,t
1,free offer,25,Nurse,yes,2023-05-01,02134,a
2,hello,40,head nurse,no,2024-02-01,94110,b
3,free lunch,,clerk,,,02134,a
4,bye,61.5,,TRUE,2024-06-30,10001,b
"""


def rule(tests):
    return {"items.csv": ITEMS, "rules.yml": f"- {{name: r, label: a, {tests}}}"}


@pytest.mark.parametrize(
    ("tests", "rows"),
    [
        ("keywords: [free]", [0, 2]),
        ("column: Job, equals: NURSE", [0]),
        ("column: job, one_of: [nurse, clerk, pilot]", [0, 2]),
        ("column: job, keywords: [nurse]", [0, 1]),
        ("column: text, regex: '^free'", [0, 2]),
        ("column: age, above: 40", [3]),
        ("column: age, at_least: 40", [1, 3]),
        ("column: age, below: 40", [0]),
        ("column: age, above: 25, at_most: 61.5", [1, 3]),
        ("column: age, one_of: [25.0, 61.5]", [0, 3]),
        ("column: member, equals: true", [0, 3]),
        ("column: member, equals: no", [1]),
        ("column: joined, above: 2024-02-01", [3]),
        ("column: zip, equals: 02134", [0, 2]),
        ("column: id, below: 3", [0, 1]),
        ("all: [{keywords: [free]}, {column: age, below: 30}]", [0]),
        ("keywords: [free], all: [{column: job, equals: clerk}]", [2]),
    ],
)
def test_a_rule_votes_on_the_rows_that_meet_it(read, tests, rows, tmp_path):
    _, items, opinions = read(rule(tests), classes="a+b", truth="t")
    assert opinions.votes.voted_by(["r"]).tolist() == rows
    items.as_table().to_parquet(tmp_path / "stored")
    stored = Attributes(None, None, items.columns).with_table(pd.read_parquet(tmp_path / "stored"))
    backwards = stored.take(np.arange(4)[::-1])
    assert sorted(3 - opinions.rules[0].matches(backwards)) == rows


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ("column: salary, above: 3", "no column 'salary'"),
        ("above: 3", "needs the column"),
        ("column: age", "or a test"),
        ("column: age, over: 3", "over"),
        ("column: age, above: old", "'old' is no number"),
        ("column: job, above: 3", "neither numbers nor dates"),
        ("column: joined, below: 1/2/2024", "no date"),
        ("column: t, equals: a", "tests the truth"),
        ("all: [{column: age}]", "all, 1: needs"),
    ],
)
def test_a_bad_rule_is_named(read, tests, message):
    with pytest.raises(InputError, match=message):
        read(rule(tests), classes="a+b", truth="t")


def test_a_tested_column_is_a_feature_only_if_it_was_one(read):
    files = {"items.csv": "a,label\n1,5\n2,6\n4,7\n"}
    files["rules.yml"] = (
        "- {name: r, label: x, all: [{column: a, above: 1}, {column: label, below: 7}]}"
    )
    _, items, opinions = read(files, classes="x+y")
    assert (items.vectors.tolist(), items.feature_columns) == ([[1], [2], [4]], [])
    assert opinions.votes.voted_by(["r"]).tolist() == [1]


def test_python_values_are_read_as_a_file_writes_them():
    given = [{"name": "r", "label": 1, "column": "a", "one_of": [True, np.int64(2)], "above": 0}]
    (parsed,) = parse_rules(given, "rules")
    assert (parsed.label, parsed.one_of, parsed.above) == ("1", ["True", "2"], "0")
    assert parse_rules([parsed], "rules") == [parsed]
