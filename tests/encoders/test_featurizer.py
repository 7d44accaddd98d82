from dataclasses import replace

import numpy as np
import planted
import pytest
import scipy.sparse as sp
from sklearn.cluster import KMeans

from labelquorum.common.geometry import unit
from labelquorum.common.seeds import seeded
from labelquorum.data.items import Items
from labelquorum.encoders import simclr
from labelquorum.encoders.featurizer import Featurizer, fit_featurizer
from labelquorum.encoders.pretrained import Pretrained, encode_texts
from labelquorum.errors import InputError
from labelquorum.nn.training import Schedule
from labelquorum.storage.cache import cached
from labelquorum.storage.records import load_record, save_record


def clusters_like(features, truth):
    return planted.matched_accuracy(
        KMeans(3, n_init=5, random_state=0).fit_predict(features), truth
    )


def items_of(n, **parts):
    return Items(np.arange(n) % 4 == 0, **parts)


def test_constant_columns_and_wild_scales():
    vectors, truth = planted.blobs([100] * 3, width=6)
    noise = 1e6 * np.random.default_rng(0).normal(size=(300, 1))
    vectors = np.hstack([vectors * np.logspace(-6, 3, 6), noise, np.full((300, 1), 7)]).astype(
        np.float32
    )
    assert clusters_like(fit_featurizer(items_of(300, vectors=vectors))[1].features, truth) > 0.97


@pytest.mark.parametrize("density", [0.05, 0.6])
def test_sparse_and_dense_files_give_the_same_features(density):
    counts = sp.random_array((80, 150), density=density, dtype=np.float32, rng=0, format="csr")
    first, second = (
        fit_featurizer(items_of(80, vectors=v))[1].features for v in (counts, counts.toarray())
    )
    assert np.array_equal(first, second)


def test_nothing_is_fitted_on_held_out_items():
    (texts, _), (vectors, _) = planted.texts(), planted.blobs([100] * 3)
    items = items_of(300, texts=texts, vectors=vectors)
    other_texts = [
        "other words" if held else text for text, held in zip(texts, items.held_out, strict=True)
    ]
    changed = items_of(
        300, texts=other_texts, vectors=vectors + 9 * items.held_out[:, None].astype(np.float32)
    )
    first, second = (fit_featurizer(some)[1].features[~items.held_out] for some in (items, changed))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("kind", ["texts", "images", "graph", "dgi", "bare graph"])
def test_a_stored_featurizer_gives_the_same_features(kind, tiny_bert, tiny_vit, tmp_path):
    attributes, edges, truth = planted.graph()
    parts, encoder = {"vectors": attributes, "edges": edges}, "dgi" if kind == "dgi" else None
    if kind == "texts":
        (texts, truth), encoder = planted.texts(), tiny_bert()
        parts = {"texts": ["", *texts[1:]]}
    elif kind == "images":
        (images, truth), encoder = planted.images(), tiny_vit
        parts = {"images": images}
    elif kind == "bare graph":
        parts = {"edges": edges}
    items = items_of(len(truth), **parts)
    featurizer, embedding = fit_featurizer(items, encoder, distort=True)
    save_record(featurizer, tmp_path / "stored")
    assert load_record(Featurizer, tmp_path / "stored")(items) == pytest.approx(
        embedding.features, abs=1e-5
    )
    assert clusters_like(embedding.features, truth) > 0.85
    assert (embedding.distorted is not None) == (kind == "images")


def test_simclr_learns_to_see_through_distortions():
    images, truth = planted.images(20)
    scores = []
    for steps in (1, 30):
        with seeded(0):
            weights = simclr.fit(
                images, "cpu", Schedule(min_steps=steps, batch_size=30, learning_rate=0.001)
            )
            features = simclr.encode(weights, images, "cpu", distort=True)
        scores.append(clusters_like(unit(features - features.mean(0)), truth))
    assert scores[1] > max(0.9, scores[0])


def test_only_what_is_new_is_encoded():
    seen = []

    def encode(model, texts):
        def compute(_, contents):
            seen.extend(batch := [content.decode() for content in contents])
            return np.array([[len(text), ord(text[0])] for text in batch])

        return cached(model, texts, str.encode, compute, None, "", batch_size=2).tolist()

    assert encode("one", ["a", "bbb", "a", "cc"]) == [[1, 97], [3, 98], [1, 97], [2, 99]]
    assert encode("one", ["dd", "a"]) == [[2, 100], [1, 97]]
    encode("another", ["a"])
    assert seen == ["bbb", "cc", "a", "dd", "a"]


def test_a_changed_model_folder_is_another_model(tmp_path):
    (tmp_path / "weights").write_text("1")
    before = Pretrained.find(str(tmp_path), "text")
    (tmp_path / "weights").write_text("2")
    assert Pretrained.find(str(tmp_path), "text").revision != before.revision


def test_an_encoder_that_does_not_apply_is_an_error():
    with pytest.raises(InputError, match="does not apply to vectors"):
        fit_featurizer(items_of(8, vectors=np.eye(8, dtype=np.float32)), "dgi")


@pytest.mark.parametrize("side", ["right", "left"])
def test_texts_get_the_librarys_own_vectors(tiny_bert, tmp_path, side):
    from sentence_transformers import SentenceTransformer

    words = " ".join(planted.TOPICS.values()).split()
    network = SentenceTransformer(
        tiny_bert(), prompts={"usual": words[0] + " "}, default_prompt_name="usual", truncate_dim=8
    )
    network.tokenizer.padding_side = network.tokenizer.init_kwargs["padding_side"] = side
    network.save(str(tmp_path))
    texts = [" ".join(words[k : k + 1 + k % 5]) for k in range(12)]
    model = replace(Pretrained.find(str(tmp_path), "text"), bfloat16=False)
    expected = SentenceTransformer(str(tmp_path)).encode(texts, batch_size=1)
    assert encode_texts(model, texts, "cpu") == pytest.approx(expected, abs=1e-5)
