"""Each label reaches the item that it was given to, whatever has happened to the rows since."""

import numpy as np
import pandas as pd
import planted
import pytest

from labelquorum.errors import InputError
from labelquorum.readers.joins import fingerprints

N = 60
RNG = np.random.default_rng(0)
TRUTH = np.array(["cat", "dog", "owl"])[RNG.integers(3, size=N)]
NUMBERS = pd.DataFrame(RNG.normal(size=(N, 2)).round(3), columns=["p", "q"])
TEXTS = pd.DataFrame({"text": [f"=note {k},\n on {'x' * 10 * k}" for k in range(N)]})
KINDS = {
    "numbers": NUMBERS,
    "texts": TEXTS,
    "table": NUMBERS.assign(plan=RNG.choice(["basic", "pro"], N), since="2024-01-31"),
    "images": pd.DataFrame({"image": planted.images(N // 3)[0][:N]}),
}
REVIEWED = RNG.permutation(N)[:25]


def labels_of(opinions):
    return np.array([*opinions.classes, ""])[opinions.gold]


def expected(order):
    return np.where(np.isin(order, REVIEWED), TRUTH[order], "").tolist()


def review(**columns):
    rows = {"id": REVIEWED, "label": TRUTH[REVIEWED], "why": "doubtful", "suggested": "cat"}
    return pd.DataFrame(rows | columns).to_csv(index=False)


def marked_review(read, items):
    earlier = read({"items.parquet": items.to_parquet()}, classes=3)[1]
    return review(fingerprint=fingerprints(earlier, REVIEWED))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_a_review_follows_its_items(read, kind, seed):
    gold = marked_review(read, KINDS[kind])
    others = np.setdiff1d(np.arange(N), REVIEWED)[:10]
    order = np.random.default_rng(seed).permutation([*REVIEWED, *others])
    moved = KINDS[kind].iloc[order, ::-1].to_parquet(index=False)
    assert labels_of(read({"items.parquet": moved, "gold.csv": gold})[2]).tolist() == expected(
        order
    )


def test_a_new_row_with_a_gap_and_another_format_change_no_fingerprint(read, tmp_path):
    gold = marked_review(read, NUMBERS)
    (tmp_path / "items.parquet").unlink()
    items = pd.concat([pd.DataFrame({"p": [0.5]}), NUMBERS]).to_csv(index=False)
    labels = labels_of(read({"items.csv": items, "gold.csv": gold})[2])
    assert labels.tolist() == ["", *expected(np.arange(N))]


def test_a_label_whose_item_is_gone_is_refused_unless_it_has_a_real_id(read):
    edited = TEXTS.assign(text=TEXTS.text.mask(TEXTS.index == REVIEWED[2], "new"))
    files = {"gold.csv": marked_review(read, TEXTS), "items.parquet": edited.to_parquet()}
    with pytest.raises(InputError, match=r"rows match no item \(1: '3'\)"):
        read(files)
    files["items.parquet"] = edited.assign(id=range(N)).to_parquet()
    assert labels_of(read(files)[2]).tolist() == expected(np.arange(N))


def test_a_review_without_fingerprints_goes_by_its_excerpts(read):
    gold = review(text=("'" + TEXTS.text.str[:300]).to_numpy()[REVIEWED])
    files = {"items.csv": TEXTS[::-1].to_csv(index=False), "gold.csv": gold}
    assert labels_of(read(files)[2]).tolist() == expected(np.arange(N)[::-1])


@pytest.mark.parametrize("place", [0, 40])
def test_a_review_of_row_numbers_alone_is_checked_against_the_votes(read, place):
    items, gold = NUMBERS.assign(a=TRUTH), {"gold.csv": review(majority_vote=TRUTH[REVIEWED])}
    opinions = read({"items.csv": items.to_csv(index=False)} | gold, votes="a")[2]
    assert labels_of(opinions).tolist() == expected(np.arange(N))
    longer = pd.concat([items[:place], items[:1], items[place:]])
    with pytest.raises(InputError, match="rows seem to have moved"):
        read({"items.csv": longer.to_csv(index=False)} | gold, votes="a")


@pytest.mark.parametrize("kind", ["numbers", "texts", "table"])
def test_a_labelled_copy_of_some_rows_needs_no_ids(read, kind):
    gold = KINDS[kind].assign(label=TRUTH).iloc[REVIEWED].to_csv(index=False)
    files = {"items.parquet": KINDS[kind].to_parquet(), "gold.csv": gold}
    assert labels_of(read(files)[2]).tolist() == expected(np.arange(N))


def test_votes_with_their_texts_in_another_order(read):
    votes = TEXTS.assign(a=TRUTH)[::-1].to_csv(index=False)
    opinions = read({"items.csv": TEXTS.to_csv(index=False), "votes.csv": votes})[2]
    assert np.array(opinions.classes)[opinions.votes.labels].tolist() == TRUTH.tolist()


def test_empty_rows_of_one_column_keep_their_places(read):
    files = {"items.csv": "text\none\n\nthree\nfour\n", "gold.csv": "label\n\n\np\nq\n"}
    _, items, opinions = read(files)
    assert (items.texts[2], opinions.gold.tolist()) == ("three", [-1, -1, 0, 1])
