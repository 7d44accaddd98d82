"""Rounds of review through the command, with the truth as the reviewer."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import planted
import pytest

from labelquorum import QuorumClassifier

FEATURES, TRUTH = planted.blobs([220, 180, 160, 40], width=6, gap=3.2)
NAMES = np.array(["ant", "bee", "cat", "dog"])[TRUTH]
TABLE = pd.DataFrame(FEATURES).add_prefix("f").assign(key=[f"k{row}" for row in range(600)])
ANSWERS = dict(zip(TABLE.key, NAMES, strict=True))
QUICK = {"idnc": {"min_steps": 40}, "ccnc": {"min_steps": 80}}


@pytest.fixture(scope="module")
def round_of(project):
    """Runs the one command that serves every round. Its source never votes for dog."""
    vote = np.array(["ant", "bee", "cat", "ant"])[planted.flipped(TRUTH, 0.3, seed=0)]
    table = TABLE.assign(vote=vote, answer=NAMES, why="=1+1", note="<r>kept</r>")
    table.to_csv(project.folder / "rows.csv", index=False)
    reading = ["--id", "key", "--votes", "vote", "--truth", "answer"]

    def run(out, *more, gold=None):
        loop = ["--gold", gold or out, "--review", "60", *more]
        return project.run(out, *reading, *loop, data="rows.csv")

    return run


def fill_workbook(results, answer=lambda place, key, suggested: ANSWERS[key]):
    path = results.folder / "review.xlsx"
    book = openpyxl.load_workbook(path)
    header, *rows = book["review"].iter_rows()
    column = {cell.value: place for place, cell in enumerate(header)}
    for place, row in enumerate(rows):
        row[0].value = answer(place, row[column["id"]].value, row[column["suggested"]].value)
    notes = book.create_sheet(index=0)  # a reviewer's own, in front of the review
    notes["A1"], notes["A2"] = "to do", "look at row 2 again"
    book.save(path)
    return [row[column["id"]].value for row in rows]


def fill_csv(results):
    review = results.csv("review")
    review.assign(label=review.id.map(ANSWERS)).to_csv(results.folder / "review.csv", index=False)
    return review.id.tolist()


def test_one_command_gathers_every_answer_and_asks_about_no_row_twice(round_of, project):
    first = round_of("loop")
    assert "holds no answers yet" in first.output
    asked = fill_workbook(
        first, lambda _, key, seen: "ok" if seen == ANSWERS[key] else ANSWERS[key]
    )
    second = round_of("loop")
    assert "The answers add classes: 'dog'" in second.output
    asked += fill_csv(second)
    third = round_of("loop")
    assert len({*asked, *third.csv("review").id}) == 180

    labels = third.labels.set_index("id")
    assert labels.label[asked].tolist() == [ANSWERS[key] for key in asked]
    assert set(labels.index[labels.origin == "gold"]) == set(asked)
    accuracies = [run.metrics["accuracy"] for run in (first, second, third)]
    assert accuracies[2] > accuracies[0] + 0.03
    assert f"went from {accuracies[1]:.1%} to {accuracies[2]:.1%}" in third.output
    assert "The next 100 labels that train are likely to gain" in third.output

    # The model before this round is scored on all random rows, of which it had been told some.
    random = pd.concat(one.csv("review").query("why == 'random'").id for one in (first, second))
    fresh = random[12:]
    hits = (second.labels.set_index("id").label[fresh] == fresh.map(ANSWERS).to_numpy()).sum()
    expected = (hits + 12 * second.metrics["estimated_accuracy"]) / 24
    assert third.metrics["progress"]["last_round"]["estimated_accuracy"] == pytest.approx(expected)

    project.invoke("prune", "--out", "loop", "--keep", "1")
    again = round_of("loop")
    assert again.metrics["progress"] == third.metrics["progress"]
    pd.testing.assert_frame_equal(round_of("elsewhere", gold="loop").labels, third.labels)


def test_the_workbook_shows_the_users_columns_as_text_but_not_the_truth(round_of):
    results = round_of("sheet")
    book = openpyxl.load_workbook(results.folder / "review.xlsx")
    sheet, shown = book["review"], pd.read_excel(results.folder / "review.xlsx", engine="calamine")
    assert shown.id.tolist() == shown.key.tolist() == results.csv("review").id.tolist()
    assert {"f5", "vote", "suggested", "runner_up", "third"} <= set(shown)
    assert "answer" not in shown
    assert set(shown["why (yours)"]) == {"=1+1"}
    assert set(shown.note.str.strip()) == {"<r>kept</r>"}
    assert "f" not in {cell.data_type for row in sheet.iter_rows() for cell in row}
    (dropdown,) = sheet.data_validations.dataValidation
    assert str(dropdown.sqref) == "A2:A61"
    choices = book["classes"][dropdown.formula1.partition("!")[2]]
    assert [cell.value for (cell,) in choices] == ["ok", "cannot tell", "ant", "bee", "cat"]
    assert (shown.why[:30] == "random").sum() == 6  # so that half of a review is of use


def test_rows_without_an_answer_count_against_the_guarantee_and_are_not_accepted(round_of):
    first = round_of("skips")
    why = first.csv("review").why
    passed = [*why.index[why == "random"][:2], why.index[why == "doubtful"][0]]
    silent = dict(zip(passed, ["cannot tell", None, "Cannot tell"], strict=True))
    asked = fill_workbook(first, lambda place, key, _: silent.get(place, ANSWERS[key]))
    second = round_of("skips", "--accept", "0.5")
    assert second.metrics["guarantee"]["items"]["fitted"] | {"exact": 0} == {
        "labels": 10,
        "skipped": 2,
        "from": "gold",
        "exact": 0,
    }
    assert "2 random rows got no class" in second.output
    assert not set(asked) & set(second.csv("review").id)
    accepted = second.labels.set_index("id").accepted
    assert accepted.sum() > 100
    assert accepted[asked].tolist() == [place not in passed for place in range(60)]


def test_a_reviewer_who_marks_only_errors_gets_no_guarantee(round_of):
    first = round_of("errors")
    fill_workbook(
        first,
        lambda place, key, seen: None if seen == ANSWERS[key] and place < 58 else ANSWERS[key],
    )
    second = round_of("errors")
    assert second.metrics["guarantee"] == {}
    assert "most were skipped" in second.output


def test_a_reviewer_may_stop_and_the_rest_is_not_taken_for_skipped(round_of):
    first = round_of("half")
    fill_workbook(first, lambda place, key, _: ANSWERS[key] if place < 30 else None)
    basis = round_of("half").metrics["guarantee"]["items"]["fitted"]
    assert (basis["labels"], basis["skipped"]) == (6, 0)


def test_a_slip_is_refused_and_a_new_class_is_declared(round_of, project):
    first = round_of("slip")
    fill_workbook(first, lambda place, key, _: "bees" if place == 0 else ANSWERS[key])
    with pytest.raises(AssertionError, match=r"'bees .*new: NAME"):
        round_of("slip")
    fill_workbook(first, lambda place, key, _: "new: bees" if place == 0 else ANSWERS[key])
    assert "bees" in round_of("slip").csv("classes").label.tolist()


def test_a_later_answer_corrects_an_earlier_one_and_outlives_its_file(round_of, project):
    asked = fill_csv(round_of("later"))
    other = "ant" if ANSWERS[asked[0]] != "ant" else "bee"
    pd.DataFrame({"id": asked[:1], "label": [other]}).to_csv(
        project.folder / "fix.csv", index=False
    )
    round_of("later", "--gold", "fix.csv")
    shutil.move(project.folder / "fix.csv", project.folder / "gone.csv")
    assert round_of("later").labels.set_index("id").label[asked[0]] == other


def test_a_scored_batch_sends_what_is_not_accepted_to_review(round_of, project):
    drawn = TABLE[:250].assign(label=NAMES[:250], use="calibrate")
    drawn[["key", "label", "use"]].to_csv(project.folder / "drawn.csv", index=False)
    round_of("vouched", gold="drawn.csv")
    TABLE[250:].assign(why="=1+1", note="<r>kept</r>").to_csv(
        project.folder / "batch.csv", index=False
    )
    scored = project.score("batch.csv", "vouched", "--accept", "0.9")
    labels, review = scored.labels, scored.csv("review")
    assert 100 < labels.accepted.sum() < len(labels)
    assert set(review.id) == set(labels.id[~labels.accepted])
    assert review.confidence.is_monotonic_increasing
    assert (
        pd.read_excel(scored.folder / "review.xlsx", engine="calamine").key.tolist()
        == review.id.tolist()
    )
    assert not (project.score("batch.csv", "vouched").folder / "review.csv").exists()


def test_images_are_shown_as_thumbnails(project, tiny_vit):
    (folder := project.folder / "pictures").mkdir()
    for k, content in enumerate(planted.images(8)[0]):
        (folder / f"{k:02}.png").write_bytes(content)
    options = ["--classes", "3", "--encoder", tiny_vit, "--sources", "kmeans", "--review", "7"]
    results = project.run("images", *options, data="pictures")
    assert len(openpyxl.load_workbook(results.folder / "review.xlsx")["review"]._images) == 7


@pytest.mark.parametrize("classes", [4, 7, "auto"])
def test_the_estimators_rounds_name_the_clusters(classes):
    table = TABLE.set_index("key")
    model, answers = QuorumClassifier(classes, review=40, sources="kmeans", **QUICK), []
    for _ in range(2):
        review = model.fit(table, gold=answers or None).review_
        answers.append(review.assign(label=review.id.map(ANSWERS)))
    model.fit(table, gold=answers)
    assert (model.labels_ == NAMES).mean() > 0.9
    answered = table.index.get_indexer(pd.concat(answers).id)
    assert (model.labels_[answered] == NAMES[answered]).all()


def test_classes_that_only_random_rows_show_stop_no_round():
    rows = [np.flatnonzero(name == NAMES)[:3] for name in ("ant", "bee", "cat", "dog")]
    gold = pd.DataFrame({"id": np.concatenate(rows), "label": NAMES[np.concatenate(rows)]})
    gold["use"] = np.repeat(["train", "calibrate"], 6)
    model = QuorumClassifier(5, sources="kmeans", **QUICK).fit(FEATURES, gold=gold)
    assert (model.labels_ == "cat").sum() == (model.labels_ == "dog").sum() == 3


def test_clusters_that_a_reviewer_did_not_reach_are_not_forced_into_the_named_classes():
    features, truth = planted.blobs([100] * 4, gap=10)
    model = QuorumClassifier(review=20, sources="kmeans", **QUICK).fit(features)
    answers = model.review_.assign(label=[f"kind {k}" for k in truth[model.review_.id]])
    answers.loc[2:, "label"] = None
    model.fit(features, gold=[answers])
    assert sum(name.startswith("kind") for name in model.classes_) == 2
    assert planted.matched_accuracy(model.labels_, truth) == 1
