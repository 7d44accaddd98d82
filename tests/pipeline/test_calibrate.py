import numpy as np
import pandas as pd
import planted
import pytest

FEATURES, TRUTH = planted.blobs([400, 300, 300], width=40, gap=1.8)
NAMES = np.array(["a", "b", "c"])


@pytest.fixture(scope="module")
def hard(project):
    """Runs on overlapping classes with one noisy source."""
    table = pd.DataFrame(FEATURES).add_prefix("f").rename_axis("id")
    table.assign(
        truth=NAMES[TRUTH],
        vote=NAMES[planted.flipped(TRUTH, 0.3, seed=0)],
        split=np.where(table.index < 700, "train", "test"),
    ).to_csv(project.folder / "hard.csv")

    def run(out, *arguments, gold=None):
        if gold is not None:
            gold.to_csv(project.folder / f"{out}.csv", index=False)
            arguments += ("--gold", f"{out}.csv")
        return project.run(out, "--truth", "truth", "--votes", "vote", *arguments, data="hard.csv")

    return run


@pytest.fixture(scope="module")
def plain(hard):
    return hard("plain")


def calibrating(rows):
    return pd.DataFrame({"id": rows, "label": NAMES[TRUTH[rows]], "use": "calibrate"})


def covered(labels):
    return np.array([NAMES[y] in s for y, s in zip(TRUTH, labels.label_set, strict=True)])


def test_without_gold_nothing_is_promised_and_the_way_is_shown(plain):
    assert "label_set" not in plain.labels
    assert "coverage" not in plain.metrics
    for page in (plain.output, (plain.folder / "report.html").read_text()):
        assert "Confidence is not calibrated" in page
        assert "random rows (use = calibrate)" in page


def test_the_reviews_random_rows_give_a_guarantee_and_change_no_other_label(hard, plain):
    review = plain.csv("review")
    assert review.groupby("use").why.unique().map(list).to_dict() == {
        "calibrate": ["random"],
        "train": ["typical", "doubtful"],
    }
    rows = review.id[review.use == "calibrate"].astype(int).to_numpy()
    results = hard("sampled", gold=calibrating(rows))
    labels, same = results.labels, ["label", "p_a", "p_b", "p_c"]
    pd.testing.assert_frame_equal(
        labels[same].drop(rows), plain.labels[same].drop(rows), check_exact=True
    )
    assert labels.label[rows].tolist() == NAMES[TRUTH[rows]].tolist()
    assert set(labels.index[labels.origin == "gold"]) == set(rows)
    classes, real = results.csv("classes"), np.bincount(TRUTH) / len(TRUTH)
    assert ((classes.share_lower < real) & (real < classes.share_upper)).all()
    assert "90% of fitted items: guaranteed, from 175 gold" in results.output
    assert "90% of held-out and new items: approximately" in results.output

    fresh = ~labels.held_out & ~labels.id.isin(rows)
    for scores, part in (
        (results.metrics, labels.held_out),
        (results.metrics["fitted"]["result"], fresh),
    ):
        assert scores["coverage"] == pytest.approx(covered(labels)[part].mean())
        assert 0.83 < scores["coverage"] < 0.98
        assert scores["mean_set_size"] == pytest.approx(labels.label_set[part].map(len).mean())
        assert scores["calibration_error"] < 0.1
    assert labels.confidence.between(labels.confidence_lower, labels.confidence_upper).all()
    assert results.csv("labels").label_set.tolist() == labels.label_set.map(" | ".join).tolist()


def test_held_out_gold_is_exact_for_new_items(hard):
    results = hard("exact", "--coverage", "0.8", gold=calibrating(np.arange(700, 850)))
    assert "80% of held-out and new items: guaranteed" in results.output
    assert 0.7 < covered(results.labels)[850:].mean() < 0.92


def test_too_little_gold_gives_full_sets(hard):
    gold = pd.concat([calibrating(np.arange(5)), calibrating(np.array([9])).assign(use="train")])
    results = hard("little", gold=gold)
    assert "needs 9 labels that calibrate, and there are 5" in results.output
    assert results.labels.label_set.map(len).value_counts().to_dict() == {3: 994, 1: 6}


def test_gold_that_calibrates_names_no_cluster(project):
    project.truth.assign(use="calibrate").to_csv(project.folder / "only.csv", index=False)
    result = project.invoke("run", "input", "--out", "no", "--classes", "3", "--gold", "only.csv")
    assert "add some with use = train" in result.output


@pytest.mark.parametrize("with_votes", [False, True])
def test_candidates_train_bound_the_labels_and_calibrate(project, hard, with_votes):
    other = planted.flipped(TRUTH, 0.5, seed=3)
    rows = pd.DataFrame({"id": np.tile(np.arange(1000), 2), "label": NAMES[np.r_[TRUTH, other]]})
    rows.to_csv(project.folder / "sets.csv", index=False)
    columns = "columns=" + "+".join(f"f{k}" for k in range(40))
    arguments = ["--candidates", "sets.csv", "--truth", "truth", "--params", columns]
    results = project.run("sets", *arguments, *["--votes", "vote"] * with_votes, data="hard.csv")
    labels = results.labels
    assert ((labels.label == NAMES[TRUTH]) | (labels.label == NAMES[other]))[:700].all()
    assert covered(labels)[:700].all()
    assert results.metrics["accuracy"] > 0.7
    assert results.metrics["coverage"] > 0.85
    assert "35 candidate sets" in results.output
    assert "Confidence is not calibrated" in results.output
