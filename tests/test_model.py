import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import votes_of

from labelquorum.data.items import Items
from labelquorum.errors import InputError
from labelquorum.model import Model
from labelquorum.scoring.batch import Part, Scorer

STORED = Path(__file__).parent / "stored/format-1"
TEXTS = ["goal match team", "soup bread oven", "orbit planet comet"]
ITEMS = Items(np.zeros(3, bool), texts=TEXTS, vectors=np.eye(3, 2, dtype=np.float32))


def test_a_model_in_format_1_opens_whole():
    model = Model.load(STORED)
    assert model.classes == ["food", "space", "sport"]
    assert [(rule.name, rule.keywords) for rule in model.rules] == [("soup", ["soup"])]
    expected = np.array(json.loads((STORED / "expected.json").read_text()))
    assert model.probabilities(ITEMS) == pytest.approx(expected, abs=1e-4)
    assert expected.argmax(1).tolist() == [2, 0, 1]


def test_a_model_in_format_2_opens_whole():
    """A graph of texts with ready-made features and a rule, so that every field is filled."""
    folder = STORED.with_name("format-2")
    model, expected = Model.load(folder), json.loads((folder / "expected.json").read_text())
    part = Part(pd.Series(["a", "b", "c"]), ITEMS, links=np.array([["a", "0"], ["b", "c"]], object))
    labels = Scorer(model, coverage=0.8).label(part)
    assert labels.pop("label_set").map(list).tolist() == expected.pop("label_set")
    pd.testing.assert_frame_equal(labels, pd.DataFrame(expected), check_dtype=False, atol=1e-3)
    assert model.columns == {"text": ["text"]}
    assert model.witnesses.keys() == {"soup", "judge"}


def test_a_model_in_format_3_opens_whole():
    """It has a rule, a second source, and every kind of voice."""
    folder = STORED.with_name("format-3")
    model, expected = Model.load(folder), json.loads((folder / "expected.json").read_text())
    votes = votes_of(3, judge=np.array([2, -1, 0]))
    found = model.from_features(model.featurizer(ITEMS), ITEMS, votes)
    assert found == pytest.approx(np.array(expected), abs=1e-4)
    assert model.sources == ["judge", "soup"]
    voices = model.label_model.voices
    kinds = {type(learner).__name__ for learner in voices.learners.values()}
    assert kinds == {"Ridge", "SparseRidge", "Forest"}
    assert voices.student is not None


def test_a_model_in_format_4_opens_whole():
    """It has a class for the rest, a sample for drift, a skipped row and a function source."""
    folder = STORED.with_name("format-4")
    model, expected = Model.load(folder), json.loads((folder / "expected.json").read_text())
    labels = Scorer(model, coverage=0.8, accept=0.6).label(Part(pd.Series(["a", "b", "c"]), ITEMS))
    assert labels.pop("label_set").map(list).tolist() == expected.pop("label_set")
    pd.testing.assert_frame_equal(labels, pd.DataFrame(expected), check_dtype=False, atol=1e-3)
    assert model.classes[model.label_model.other.place] == "rest"
    assert model.label_model.other.correction is not None
    assert model.voters.on_request == ["mine:kitchen"]
    assert len(model.calibration.skipped) == 1


def test_a_damaged_model_is_named(tmp_path):
    arrays = shutil.copytree(STORED, tmp_path / "model") / "arrays.safetensors"
    arrays.write_bytes(arrays.read_bytes()[:-9])
    with pytest.raises(InputError, match="is damaged"):
        Model.load(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    fields = shutil.copytree(STORED, tmp_path / "model") / "fields.json"
    fields.write_text(json.dumps(json.loads(fields.read_text()) | {"format_version": 5}))
    with pytest.raises(InputError, match="upgrade LabelQuorum"):
        Model.load(tmp_path)


def test_other_items_than_it_was_fitted_on_are_refused():
    model = Model.load(STORED)
    with pytest.raises(InputError, match="takes 2 features, not 3"):
        model.probabilities(Items(ITEMS.held_out, texts=TEXTS, vectors=np.eye(3)))
    with pytest.raises(InputError, match="fitted on texts"):
        model.probabilities(Items(ITEMS.held_out, vectors=ITEMS.vectors))
