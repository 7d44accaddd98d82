"""The default encoders, downloaded from the Hugging Face Hub."""

import numpy as np
import planted
import pytest

from labelquorum import QuorumClassifier
from labelquorum.common.geometry import neighbours
from labelquorum.data.items import Items
from labelquorum.encoders.featurizer import fit_featurizer
from labelquorum.encoders.pretrained import (
    IMAGE_MODEL,
    TEXT_MODEL,
    Pretrained,
    encode_images,
    encode_texts,
)

pytestmark = pytest.mark.slow


def test_class_names_alone_label_texts():
    texts, truth = planted.texts()
    names = np.array(["football", "cooking", "astronomy"])
    model = QuorumClassifier(names.tolist()).fit(texts)
    assert (model.labels_ == names[truth]).mean() > 0.95
    assert model.predict(["Bake the bread with butter", "A rocket to the moon"]).tolist() == [
        "cooking",
        "astronomy",
    ]


def test_the_image_encoder_tells_patterns_apart():
    images, truth = planted.images(8)
    features = fit_featurizer(Items(np.zeros(24, bool), images=images))[1].features
    assert (truth[neighbours(features, 3)] == truth[:, None]).all()


def test_a_vector_does_not_depend_on_its_batch(tmp_path, monkeypatch):
    texts = [" ".join(text.split()[: k % 8]) for k, text in enumerate(planted.texts(40)[0])]
    for encode, model, inputs in [
        (encode_texts, Pretrained.find(TEXT_MODEL, "text"), texts),
        (encode_images, Pretrained.find(IMAGE_MODEL, "images"), planted.images(2)[0]),
    ]:
        monkeypatch.setenv("LABELQUORUM_CACHE", str(tmp_path / "together"))
        together = encode(model, inputs, "cpu")
        monkeypatch.setenv("LABELQUORUM_CACHE", str(tmp_path / "alone"))
        alone = np.vstack([encode(model, [one], "cpu") for one in inputs[:6]])
        assert alone == pytest.approx(together[:6], abs=1e-4)
