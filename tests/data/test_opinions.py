import numpy as np
import pytest

from labelquorum.data.items import Items
from labelquorum.data.rules import Rule
from labelquorum.errors import InputError

ITEMS = {"items.csv": "id,text\na,Buy now\nb,see you\nc,no buyer\n"}


def cast(opinions):
    votes = opinions.votes
    rows = zip(votes.item, votes.source, votes.labels, strict=True)
    return {(item, votes.names[source], opinions.classes[label]) for item, source, label in rows}


@pytest.mark.parametrize(
    "votes",
    [
        "id,source,label\nb,y,None\na,x,Spam\na,y,spam \na, x,Spam\nc,z,\n",
        "task,worker,label\nb,y,None\na,x,Spam\na,y,Spam\nc,z,-1\n",
        "id,y,x,z\nc,-1,NaN,\nb,None,,\na,spam,Spam,\n",
        "x,y,z\nSpam,Spam,\n,None,\n-1,-1.0,\n",
    ],
)
def test_long_and_wide_votes_agree(read, votes):
    opinions = read(ITEMS | {"votes.csv": votes})[2]
    assert opinions.classes == ["None", "Spam"]
    assert opinions.votes.names == ["x", "y", "z"]
    assert cast(opinions) == {(0, "x", "Spam"), (0, "y", "Spam"), (1, "y", "None")}


def test_votes_and_gold_as_columns_of_the_items(read):
    files = {"items.csv": "a,b,gpt,checked\n1,2,10,\n3,4,2.0,2\n5,6,,10\n"}
    _, items, opinions = read(files, votes="gpt", gold="checked")
    assert items.vectors.shape == (3, 2)
    assert opinions.classes == ["2", "10"]
    assert opinions.gold.tolist() == [-1, 0, 1]


def test_one_source_in_two_spellings(read):
    votes = "id,source,label\na,Zoé,p\nb,zoe\u0301,q\n"
    assert read(ITEMS | {"votes.csv": votes})[2].votes.names == ["Zoé"]


def test_probabilities(read):
    votes = "id,source,label,probability\na,m,x,0.7\na,m,y,0.3\nb,m,z,0.8\nc,m,y,\n"
    expected = [[0.7, 0.3, 0], [0.1, 0.1, 0.8], [0, 1, 0]]
    assert read(ITEMS | {"votes.csv": votes})[2].votes.probabilities == pytest.approx(
        np.array(expected), abs=1e-6
    )


def test_minus_one_as_a_class_and_other_abstentions(read):
    files = ITEMS | {"votes.csv": "id,x\na,1\nb,-1\nc,\n"}
    assert read(files, abstain=0)[2].classes == ["-1", "1"]
    assert len(read(files, classes=["-1", "1"])[2].votes.item) == 2
    assert len(read(files, classes=["0", "1"])[2].votes.voted_by(["x"])) == 1


def test_stray_labels_can_abstain(read):
    files = ITEMS | {"votes.csv": "id,llm\na,spam\nb,Other\nc,ham\n"}
    opinions = read(files, classes="spam+ham+unused", unknown_votes="abstain")[2]
    assert opinions.classes == ["spam", "ham", "unused"]
    assert cast(opinions) == {(0, "llm", "spam"), (2, "llm", "ham")}


def test_nothing_on_held_out_items_or_marked_to_calibrate_trains(read):
    files = {
        "items.csv": "text,split\na,train\nb,train\nc,test\n",
        "votes.csv": "x\nspam\nham\nham\n",
        "gold.csv": "id,label,use\n0,ham,\n1,ham,calibrate\n2,spam,train\n",
    }
    opinions = read(files)[2]
    assert opinions.votes.item.tolist() == [0, 1]
    assert opinions.gold.tolist() == [0, -1, -1]


def test_rules_vote_beside_the_votes(read):
    rules = "- {name: sales, label: spam, keywords: [buy, free]}\n"
    rules += "- {name: denial, label: no, regex: '^no\\b'}"
    opinions = read(ITEMS | {"rules.yml": rules, "votes.csv": "id,x\nb,spam\n"})[2]
    assert cast(opinions) == {(0, "sales", "spam"), (2, "denial", "no"), (1, "x", "spam")}


@pytest.mark.parametrize(
    ("keyword", "text", "matches"),
    [
        ("c++", "I like C++.", True),
        ("a.b", "axb", False),
        ("win big", "WIN\n big", True),
        ("免费", "领取免费礼品", True),
    ],
)
def test_keywords_are_plain_text(keyword, text, matches):
    assert (
        len(Rule("rule", "label", [keyword]).matches(Items(np.zeros(1, bool), [text]))) == matches
    )


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"votes.csv": "id,x\na,spam\nb,spam\n"}, {}, "one class only"),
        ({"votes.csv": "id,x\na,1\nb,-1\n"}, {}, "all 1 or -1"),
        ({"votes.csv": "id,x\na,p\nzz,q\n"}, {}, r"no item's id \(1: 'zz'\)"),
        ({"votes.csv": "x\np\nq\n"}, {}, "needs an id column"),
        ({"votes.csv": "id,source,label,probability\na,x,p,70\nb,x,q,1\n"}, {}, "from 0 to 1"),
        (
            {"votes.csv": "id,x\na,p\nb,Other\n"},
            {"classes": "p+q"},
            "'Other'.*unknown_votes=abstain",
        ),
        ({"votes.csv": "id,x\na,p\nb,q\nc,r\n"}, {"classes": 2}, "hold 3 labels"),
        ({"gold.csv": "id,label\na,p\na,q\n"}, {}, "two different labels"),
        ({"gold.csv": "id,label\na,r\n"}, {"classes": "p+q"}, "gold: labels are not among"),
        ({"gold.csv": "id,label,use\na,p,test\n"}, {"classes": "p+q"}, "train or calibrate"),
        ({"rules.yml": "- {name: r, label: p, regex: '('}"}, {}, "rule 1.*bad regex"),
        ({"rules.yml": "- {name: r, label: p, keyword: [a]}"}, {}, "rule 1, keyword"),
        ({"rules.yml": "- ["}, {}, "cannot be read"),
        ({}, {"classes": "a+A"}, "more than once"),
    ],
)
def test_bad_opinions_are_named(read, files, options, message):
    with pytest.raises(InputError, match=message):
        read(ITEMS | files, **options)


def test_gold_with_separate_accents_does_not_respell_a_class(read):
    files = {"votes.csv": "id,x\na,café\nb,tea\n", "gold.csv": "id,label\nc,cafe\u0301\n"}
    assert read(ITEMS | files)[2].classes == ["café", "tea"]
