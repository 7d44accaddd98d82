from dataclasses import replace

import numpy as np
import pandas as pd
import planted
import pytest
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from labelquorum.data.items import Items
from labelquorum.encoders.featurizer import Featurizer, fit_featurizer
from labelquorum.encoders.table import TableEncoder
from labelquorum.readers.folder import Folder
from labelquorum.readers.items import read_items, read_part
from labelquorum.readers.opinions import read_opinions
from labelquorum.readers.options import InputOptions
from labelquorum.readers.tables import Table
from labelquorum.storage.records import load_record, save_record

N = 300


def items_of(frame, fitted=None):
    folder = Folder(InputOptions(), given={"items": Table(frame, "X")})
    if fitted is None:
        return read_items(folder)
    return read_part(folder, folder.items, folder.ids, 0, fitted.columns)


def junk(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(N) + 1000,
            "zip": rng.choice([94110, 60601, 10001], N),
            "created_at": rng.integers(1.6e9, 1.7e9, N),
            "channel": rng.choice(["mail", "phone", None], N),
        }
    )


def accuracy(features, truth):
    model = LogisticRegression(max_iter=500).fit(features[::2], truth[::2])
    return model.score(features[1::2], truth[1::2])


@pytest.mark.parametrize("seed", range(3))
def test_junk_columns_do_not_hide_the_clusters(seed):
    vectors, truth = planted.blobs([100] * 3, width=4)
    order = np.random.default_rng(seed).permutation(N)
    frame = pd.DataFrame(vectors[order], columns=list("pqrs"))
    features = fit_featurizer(items_of(frame.join(junk(seed))))[1].features
    clusters = KMeans(3, n_init=5, random_state=0).fit_predict(features)
    assert planted.matched_accuracy(clusters, truth[order]) > 0.97


@pytest.mark.parametrize("cause", ["weekday", "era", "gap", "level", "zip"])
def test_each_kind_of_column_can_tell_the_class(cause):
    rng = np.random.default_rng(1)
    frame = junk().assign(amount=np.where(rng.random(N) < 0.4, np.nan, rng.lognormal(5, 2, N)))
    dates = pd.to_datetime(frame.created_at, unit="s")
    truth = {
        "weekday": dates.dt.day_of_week >= 5,
        "era": dates > dates.median(),
        "gap": frame.amount.isna(),
        "level": frame.channel == "mail",
        "zip": frame.zip == 60601,
    }[cause].to_numpy()
    items = items_of(frame)
    encoder = TableEncoder.fit(items, None, np.eye(2, dtype=np.float32)[truth.astype(int)])
    assert accuracy(10 * encoder(items), truth) > 0.93


def test_the_time_at_which_a_row_was_written_is_no_amount():
    frame = junk().assign(created_at=lambda table: np.sort(table.created_at))
    items, labels = items_of(frame), np.eye(2, dtype=np.float32).repeat(N // 2, 0)
    assert "amount" not in [aspect.kind for aspect in TableEncoder.fit(items, None, labels).aspects]


def test_a_stored_encoding_takes_new_and_missing_values(tmp_path):
    frame = junk().assign(amount=np.random.default_rng(0).normal(size=N))
    items = replace(items_of(frame), held_out=np.arange(N) % 4 == 0)
    featurizer, embedding = fit_featurizer(items)
    save_record(featurizer, tmp_path / "stored")
    stored = load_record(Featurizer, tmp_path / "stored")
    one = items_of(frame[7:8].reset_index(drop=True).astype("str"), items)
    assert stored(one) == pytest.approx(embedding.features[7:8], abs=1e-6)
    assert np.array_equal(stored.table_columns(items), embedding.features)
    strange = items_of(
        frame[:1].assign(channel="pigeon", zip=None, amount=None, created_at=None), items
    )
    assert not stored(strange).any()
    dated = items_of(pd.DataFrame({"until": ["2021-03-01", "2020-01-01", "9999-12-31"]}))
    assert np.isfinite(fit_featurizer(dated)[1].features).all()

    changed = frame.assign(amount=frame.amount + 99 * items.held_out)
    again = fit_featurizer(replace(items_of(changed), held_out=items.held_out))[0]
    assert again == featurizer


def test_a_gap_in_a_batch_of_plain_numbers_is_the_mean():
    frame = pd.DataFrame(planted.blobs([100] * 3, width=4)[0], columns=list("pqrs"))
    items = items_of(frame)
    featurizer, _ = fit_featurizer(items)
    assert np.array_equal(featurizer.table_columns(items), frame)
    gap, mean = (items_of(frame[:1].assign(p=value), items) for value in (None, frame.p.mean()))
    assert featurizer(gap) == pytest.approx(featurizer(mean), abs=1e-5)


def test_beside_a_text_only_columns_that_say_something_count(tiny_bert):
    texts, topics = planted.texts()
    encoder, frame = tiny_bert(), junk().assign(text=texts)
    alone = fit_featurizer(Items(np.zeros(N, bool), texts), encoder)[1]
    featurizer, beside = fit_featurizer(items_of(frame), encoder)
    assert np.array_equal(beside.features, alone.features)
    assert featurizer.table_columns(items_of(frame)) is None

    items, by_mail = items_of(frame), (frame.channel == "mail").to_numpy().astype(int)
    for truth in (by_mail, 2 * topics + by_mail):
        table = TableEncoder.fit(items, alone.features, np.eye(6, dtype=np.float32)[truth])
        assert [aspect.column for aspect in table.aspects] == ["channel"]
        assert (
            accuracy(np.hstack([alone.features / np.sqrt(alone.n_own), table(items)]), truth) > 0.9
        )
    assert not table(items_of(frame[["text"]], items)).any()


def test_a_text_that_was_not_named_and_says_nothing_is_dropped(tiny_bert):
    frame = junk().assign(notes=planted.texts()[0])
    votes = Table(pd.DataFrame({"rule": np.where(frame.channel == "mail", "a", "b")}), "y")
    folder = Folder(InputOptions(), given={"items": Table(frame, "X"), "votes": votes})
    items = read_items(folder)
    assert items.kind == "texts"
    featurizer, embedding = fit_featurizer(
        items, tiny_bert(), opinions=read_opinions(folder, items)
    )
    assert featurizer.pretrained is None
    assert np.array_equal(featurizer.table_columns(items), embedding.features)
