import re

import numpy as np
import pytest

from labelquorum.errors import InputError

ITEMS = {"items.csv": "id,x\na,1\nb,2\nc,3\n"}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("id,label\na,p\na,Q \na,p\n", [0.25, 0.75, 0]),
        ("id,label,rank\na,p,1\na,q,2\n", [0.5, 0.5, 0]),
        ("ID;Label;Possibility\na;p;\na;q;0,2\n", [0.8, 0.2, 0]),
        ("id,label,lower,upper\na,p,0.3,\na,q,,\na,r,0,0.1\n", [0.3, 0.6, 0.1]),
        ("id,label,cumulative_lower\na,q,0.8\n", [0.2, 0.6, 0.2]),
    ],
)
def test_each_form_restricts_a_prediction(read, table, expected):
    candidates = read(ITEMS | {"candidates.csv": table}, classes="p+q+r")[2].candidates
    predicted = np.tile(np.float32([0.1, 0.3, 0.6]), (3, 1))
    assert candidates.restrict(predicted) == pytest.approx(np.array([expected, *predicted[1:]]))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,label,lower\na,p,0.6\na,q,0.6\nb,p,0\nc,q,2\n", "inconsistent bounds (2: 'a', 'c')"),
        ("id,label,possibility\na,p,1\nb,q,0.5\n", "inconsistent bounds (1: 'b')"),
        ("id,label,rank\na,p,first\nb,q,1\n", "rank values are not numbers"),
        ("id,label,rank\na,p,1\na,p,2\nb,q,1\n", "one label twice"),
        ("id,label,rank,upper\na,p,1,1\nb,q,1,1\n", "do not go together"),
        ("id,label,cumulative_upper\na,high,0.5\nb,low,1\n", "have no order"),
        ("id,label\nz,p\n", "no item's id"),
    ],
)
def test_bad_candidates_are_named(read, table, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(ITEMS | {"candidates.csv": table})


def test_a_few_are_set_aside_unless_gold_calibrates_or_the_table_says_which(read):
    items = {"items.csv": "id,x\n" + "".join(f"{k},{k / 7}\n" for k in range(400))}
    rows = [f"{k},{k % 2}" for k in range(400)]
    files = items | {"candidates.csv": "id,label\n" + "\n".join(rows)}
    _, read_items, opinions = read(files, holdout=0.25)
    trains, aside = opinions.candidates.item, opinions.calibration_candidates.item
    assert len(aside) == 15
    assert sorted([*trains, *aside]) == np.flatnonzero(~read_items.held_out).tolist()

    marked = "id,label,use\n" + ",calibrate\n".join(rows[:3]) + ",train\n"
    assert read(items | {"candidates.csv": marked})[2].calibration_candidates.item.tolist() == [
        0,
        1,
    ]
    assert not read(files | {"gold.csv": "id,label,use\n0,0,calibrate"})[2].calibration_candidates
