"""The default encoders, downloaded from the Hugging Face Hub."""

import numpy as np
import planted
import pytest

from labelquorum import QuorumClassifier
from labelquorum.data.items import Items
from labelquorum.encoders.featurizer import embed
from labelquorum.geometry import neighbours

pytestmark = pytest.mark.slow


def test_class_names_alone_label_texts():
    texts, truth = planted.texts()
    model = QuorumClassifier(["football", "cooking", "astronomy"]).fit(texts)
    assert (model.labels_ == model.classes_[truth]).mean() > 0.95
    assert model.predict(["Bake the bread with butter", "A rocket to the moon"]).tolist() == [
        "cooking",
        "astronomy",
    ]


def test_the_image_encoder_tells_patterns_apart():
    images, truth = planted.images(8)
    features = embed(Items(np.zeros(24, bool), images=images))[1].features
    assert (truth[neighbours(features, 3)] == truth[:, None]).all()
