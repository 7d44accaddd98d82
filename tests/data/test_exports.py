"""Tables with a row per annotation, with the columns that each tool writes."""

import json

import pandas as pd
import pytest

from labelquorum.errors import InputError

TEXTS = ["late goal", "garlic soup", "red card"]
ROWS = pd.DataFrame(
    [(0, 1, "sport"), (0, 2, "food"), (1, 1, "food"), (2, 2, "sport"), (1, 2, "food")],
    columns=["item", "who", "answer"],
)
TEXT, SERIAL = [TEXTS[item] for item in ROWS.item], range(100, 105)
CAST = {(item, str(who), answer) for item, who, answer in ROWS.to_numpy()}


def cast(opinions):
    votes = opinions.votes
    rows = zip(votes.item, votes.source, votes.labels, strict=True)
    return {(item, votes.names[source], opinions.classes[label]) for item, source, label in rows}


def label_studio():
    columns = {"annotation_id": SERIAL, "annotator": ROWS.who, "created_at": "2025-01-02T10:00:00Z"}
    columns |= {"id": ROWS.item + 1, "lead_time": SERIAL, "text": TEXT, "topic": ROWS.answer}
    return pd.DataFrame(columns)


def label_studio_nested():
    def annotation(who, answer):
        result = {"from_name": "topic", "type": "choices", "value": {"choices": [answer]}}
        return {"id": who, "completed_by": who, "result": [result], "was_cancelled": False}

    return [
        {
            "id": item + 1,
            "data": {"text": TEXTS[item]},
            "annotations": list(map(annotation, rows.who, rows.answer, strict=True)),
        }
        for item, rows in ROWS.groupby("item")
    ]


def mechanical_turk():
    columns = {"HITId": [f"3X{item}" for item in ROWS.item], "Title": "Sort", "Reward": "$0.02"}
    columns |= {"AssignmentId": SERIAL, "WorkerId": ROWS.who, "AssignmentStatus": "Approved"}
    frame = pd.DataFrame(columns | {"Input.text": TEXT, "Answer.category.label": ROWS.answer})
    return pd.concat([frame, frame[2:3].assign(WorkerId=3, AssignmentStatus="Rejected")])


def toloka():
    columns = {"INPUT:text": TEXT, "OUTPUT:result": ROWS.answer, "GOLDEN:result": None}
    columns |= {"ASSIGNMENT:assignment_id": SERIAL, "ASSIGNMENT:worker_id": ROWS.who}
    return pd.DataFrame(columns | {"ASSIGNMENT:status": "APPROVED"})


PLAIN = pd.DataFrame({"id": ROWS.item, "text": TEXT, "annotator": ROWS.who, "label": ROWS.answer})
LISTED = PLAIN.rename(columns={"annotator": "user"}).assign(label=[[x] for x in ROWS.answer])
EXPORTS = {
    "plain": ("csv", PLAIN.to_csv(index=False)),
    "no ids": ("csv", PLAIN.drop(columns="id").to_csv(index=False)),
    "lists": ("jsonl", LISTED.to_json(orient="records", lines=True)),
    "lists in parquet": ("parquet", LISTED.to_parquet()),
    "label studio": ("csv", label_studio().to_csv(index=False)),
    "label studio json-min": ("json", label_studio().to_json(orient="records")),
    "label studio json": ("json", json.dumps(label_studio_nested())),
    "mechanical turk": ("csv", mechanical_turk().to_csv(index=False)),
    "toloka": ("tsv", toloka().to_csv(sep="\t", index=False)),
}


@pytest.mark.parametrize(("suffix", "content"), EXPORTS.values(), ids=EXPORTS)
def test_an_export_is_the_items_and_their_votes(read, suffix, content):
    _, items, opinions = read({f"items.{suffix}": content})
    assert (items.texts, items.table, items.vectors) == (TEXTS, None, None)
    assert cast(opinions) == CAST


@pytest.mark.parametrize(("suffix", "content"), EXPORTS.values(), ids=EXPORTS)
def test_an_export_is_the_votes_on_a_table_of_items(read, suffix, content):
    files = {"items.csv": "text\n" + "\n".join(TEXTS), f"votes.{suffix}": content}
    assert cast(read(files)[2]) == CAST


@pytest.mark.parametrize("votes", ["label", "annotator+label"])
def test_the_answers_can_be_named_and_other_columns_stay(read, votes):
    export = PLAIN.assign(seconds=SERIAL, checked=["sport", None, None, None, "food"])
    _, items, opinions = read({"items.csv": export.to_csv()}, votes=votes, gold="checked")
    assert (items.table, cast(opinions), opinions.gold.tolist()) == (None, CAST, [1, 0, -1])


@pytest.mark.parametrize("names", ["annotator,label", "Rater ID,topic", "user,answer", "who,label"])
def test_a_column_of_people_makes_votes_long(read, names):
    votes = ROWS.set_axis(["id", *names.split(",")], axis=1).to_csv(index=False)
    assert cast(read({"items.csv": "x\n0.5\n0.1\n0.7", "votes.csv": votes})[2]) == CAST


def test_a_column_that_is_named_like_a_person_may_hold_votes(read):
    files = {"items.csv": "x\n0.5\n0.1\n", "votes.csv": "id,annotator,label\n0,p,p\n1,p,q\n"}
    assert read(files)[2].votes.names == ["annotator", "label"]


def test_doccano_writes_a_file_per_person(read, tmp_path):
    files = {"items.csv": "text\n" + "\n".join(TEXTS)}
    for who, rows in LISTED.assign(id=ROWS.item + 50).groupby("user"):
        rows = rows.drop(columns="user").assign(Comments=[[]] * len(rows))
        files[f"{who}.jsonl"] = rows.to_json(orient="records", lines=True)
    assert cast(read(files, votes=[str(tmp_path / f"{who}.jsonl") for who in (1, 2)])[2]) == CAST


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (PLAIN.assign(text=SERIAL), "different values of 'text'"),
        (label_studio().assign(tone=list("abcde")), "any of 'topic', 'tone' may hold the answers"),
        (PLAIN.rename(columns={"label": "topic"}), "name the answers with votes="),
    ],
)
def test_an_unclear_export_is_refused(read, export, message):
    with pytest.raises(InputError, match=message):
        read({"items.csv": export.to_csv(index=False)})


def test_columns_that_are_named_as_votes_are_sources_whatever_their_names(read):
    items = "x,task,notes,judge,label\n0.5,p,q,r,\n0.1,p,p,-1,q\n0.7,q,q,r,p\n"
    opinions = read({"items.csv": items}, votes="task+notes+judge+label")[2]
    assert opinions.votes.names == ["judge", "label", "notes", "task"]
