"""What a cell of votes or gold means."""

import numpy as np
import pandas as pd
import pytest

from labelquorum.errors import InputError

N = 300
RNG = np.random.default_rng(0)
TRUTH = RNG.integers(3, size=N)
ITEMS = {"items.csv": pd.DataFrame({"x": RNG.normal(size=N)}).to_csv(index_label="id")}
PETS = np.array(["cat", "dog", "goldfish"])


def table(**columns):
    frame = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()})
    return frame.to_csv(index_label="id")


def noisy(truth, seed, n_classes=3):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(N) < 0.3, rng.integers(n_classes, size=N), truth)


@pytest.mark.parametrize("with_votes", [True, False])
@pytest.mark.parametrize(
    "label", ["dgo", "dogg", "ct", "gold fish", "goldfsh", "cat?", "?", "--", "#N/A", "TBD", "NA"]
)
def test_a_typo_or_a_placeholder_in_the_gold_is_named(read, label, with_votes):
    files = ITEMS | {"gold.csv": table(label=[label, *PETS[TRUTH[1:40]]])}
    files |= {"votes.csv": table(a=PETS[TRUTH])} if with_votes else {}
    with pytest.raises(InputError, match="typos or placeholders") as caught:
        read(files)
    assert f"(1: '{label}" in str(caught.value)
    assert label in read(files, classes=[*PETS, label])[2].classes


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("dog", "owl"),
        ("story_1", "story_10"),
        ("1 stars", "2 stars"),
        ("type a", "type b"),
        ("biased", "unbiased"),
        ("top_up_failed", "top_up_limits"),
        ("card", "card_arrival"),
        ("AI", "ML"),
        ("favor", "none"),
        ("<=50K", ">50K"),
        ("+", "-"),
        ("C", "C#"),
        ("计算机", "计算器"),
        ("loan", "Credit reporting, credit repair"),
    ],
)
def test_gold_may_bring_a_class_of_its_own(read, common, rare):
    gold = {"gold.csv": table(label=[rare] + [common] * 50)}
    assert set(read(ITEMS | gold)[2].classes) == {common, rare}
    assert set(read(ITEMS | gold | {"votes.csv": table(a=[common] * N)})[2].classes) == {
        common,
        rare,
    }


@pytest.mark.parametrize(
    ("gold", "message"),
    [(["pos", "negative"], r"pos \(for positive\)"), (["0", "1"], "no label .* the votes use")],
)
def test_gold_that_names_the_classes_otherwise_is_refused(read, gold, message):
    votes = table(a=["positive", "negative"] * 5)
    with pytest.raises(InputError, match=message):
        read(ITEMS | {"votes.csv": votes, "gold.csv": table(label=gold)})


def test_a_placeholder_can_abstain_in_votes_and_gold(read):
    files = ITEMS | {"votes.csv": table(a=["?", "p", "q"]), "gold.csv": table(label=["?", "q"])}
    with pytest.raises(InputError, match=r"votes.csv: .*'\?'"):
        read(files)
    opinions = read(files, abstain="?")[2]
    assert (opinions.classes, opinions.gold[:2].tolist()) == (["p", "q"], [-1, 1])


def test_minus_one_in_the_gold_is_no_label_unless_it_is_a_class(read):
    words = read(ITEMS | {"gold.csv": table(label=[-1, "p", "q"])})[2]
    assert (words.classes, words.gold[:3].tolist()) == (["p", "q"], [-1, 0, 1])
    filler = np.where(np.arange(N) < 20, TRUTH % 2, -1)
    assert read(ITEMS | {"gold.csv": table(label=filler)})[2].gold.tolist() == filler.tolist()
    scale = ITEMS | {"gold.csv": table(label=TRUTH[:30] - 1)}
    with pytest.raises(InputError, match="-1 may be a class"):
        read(scale)
    for classes in ("-1+0+1", 3):
        assert read(scale, classes=classes)[2].gold[:30].tolist() == TRUTH[:30].tolist()


@pytest.mark.parametrize(
    "votes",
    [
        table(a=TRUTH - 1),
        table(a=[f"{value:+}" if value else 0 for value in TRUTH - 1]),
        table(a=noisy(TRUTH, 1) - 1, b=noisy(TRUTH, 2) - 1),
        table(a=TRUTH - 1, b=TRUTH[:100] - 1),
        table(worker=np.arange(N) % 7, label=TRUTH - 1),
    ],
)
def test_sentiment_never_loses_its_negative_class(read, votes):
    files = ITEMS | {"votes.csv": votes}
    with pytest.raises(InputError, match=r"classes=-1\+0\+1"):
        read(files)
    assert len(read(files, classes=3)[2].classes) == 3
    assert read(files, classes="-1+0+1")[2].votes.voted.size == N
    assert len(read(files, abstain=-1)[2].classes) == 2


def test_a_wider_scale_keeps_minus_one(read):
    votes = {"votes.csv": table(a=np.arange(N) % 5 - 2)}
    assert read(ITEMS | votes)[2].classes == ["-2", "-1", "0", "1", "2"]


@pytest.mark.parametrize("seed", range(5))
def test_a_binary_snorkel_matrix_abstains_with_minus_one(read, seed):
    rng, truth = np.random.default_rng(seed), TRUTH % 2
    votes = {f"s{k}": np.where(rng.random(N) < 0.5, noisy(truth, k, 2), -1) for k in range(3)}
    fires = (truth == 1) & (rng.random(N) < 0.8)
    rules = {"a": np.where(fires, 1, -1), "b": np.where(fires, 1, -1), "c": np.where(fires, -1, 0)}
    for columns in (votes, rules):
        assert read(ITEMS | {"votes.csv": table(**columns)})[2].classes == ["0", "1"]


def test_true_is_one(read):
    files = {
        "votes.csv": table(a=[True, False], b=["1.0", 0], c=["TRUE", "false"]),
        "gold.csv": table(label=[0, "true"]),
    }
    opinions = read(ITEMS | files)[2]
    assert opinions.classes == ["0", "1"]
    assert opinions.votes.labels.tolist() == [1, 1, 1, 0, 0, 0]
    assert opinions.gold[:2].tolist() == [0, 1]


@pytest.mark.parametrize("cell", [["cat"], '["cat"]', "['cat']", {"choices": ["cat"]}])
def test_a_list_of_one_is_its_label(read, cell):
    votes = pd.DataFrame({"id": [0, 1, 2], "a": [cell, "dog", []]})
    opinions = read(ITEMS | {"votes.jsonl": votes.to_json(orient="records", lines=True)})[2]
    assert (opinions.classes, opinions.votes.labels.tolist()) == (["cat", "dog"], [0, 1])


@pytest.mark.parametrize("name", ["votes.csv", "gold.csv"])
@pytest.mark.parametrize(
    "cell", ["cat;dog", "cat, dog", "cat#dog", "cat | owl", '["ant", "owl"]', {"choices": [1, 2]}]
)
def test_several_labels_in_a_cell_are_refused(read, name, cell):
    with pytest.raises(InputError, match="several labels, and an item has one class"):
        read(ITEMS | {name: table(label=["cat", "dog", cell])})


def test_a_source_that_answers_twice_splits_its_vote(read):
    votes = "id,worker,label\n0,a,p\n0,a,q\n1,a,q\n1,a,q\n"
    assert read(ITEMS | {"votes.csv": votes})[2].votes.probabilities.tolist() == [
        [0.5, 0.5],
        [0, 1],
    ]


def test_gold_from_several_files_and_columns_is_merged(read, tmp_path):
    files = {
        "items.csv": "id,x,c++\na,0.1,p\nb,0.7,\nc,0.3,\nd,0.9,\n",
        "one+two.csv": "id,label,use\nb,q,train\na,P,calibrate\n",
        "three.csv": "id,label,use\nc,q,calibrate\n",
        "four.csv": "id,label\nb,p\n",
    }
    one, three, four = (str(tmp_path / name) for name in list(files)[1:])
    _, items, opinions = read(files, gold=["c++", one, three])
    assert items.vectors.shape == (4, 1)
    assert opinions.gold.tolist() == [0, 1, -1, -1]
    assert opinions.calibration.tolist() == [-1, -1, 1, -1]
    assert read(files, gold=f"{three}+{four}")[2].gold.tolist() == [-1, 0, -1, -1]
    with pytest.raises(InputError, match=r"id b is 'q' in one\+two.csv but 'p' in four.csv"):
        read(files, gold=[one, four])


@pytest.mark.parametrize(
    ("labels", "named"),
    [
        (["not spam", "not_spam", "spam"] * 9, "not.spam"),
        (["sport", "sport", "**Sport**", "food."] * 9, "Sport"),
        ([0, 1, 2, "NA"] * 9, "NA"),
        ([0, 1, 2] * 9 + ["about 1"], "about 1"),
        (["sport", "food"] * 20 + ["sprot"], "sprot"),
    ],
)
def test_a_second_spelling_in_the_votes_is_no_class(read, labels, named):
    with pytest.raises(InputError, match=f"typos or placeholders .1: .*{named}"):
        read(ITEMS | {"votes.csv": table(a=labels)})


def test_exponents_and_remarks_add_no_class(read):
    votes = table(a=["1.000000e+00", "0E+00"], b=[1, 0], Remarks=["checked"])
    opinions = read(ITEMS | {"votes.csv": votes})[2]
    assert (opinions.classes, opinions.votes.names) == (["0", "1"], ["a", "b"])
