import gc
import json
import weakref
from dataclasses import dataclass, field

import numpy as np
import pytest
import scipy.sparse as sp

from labelquorum.correction.folds import Unseen
from labelquorum.storage.records import ARRAYS, FIELDS, load_record, save_record


@dataclass
class Part:
    name: str
    dense: np.ndarray
    sparse: sp.csr_array | None = None


@dataclass
class Whole:
    first: Part
    listed: list[Part]
    named: dict[str, Part | None]
    optional: Part | None = None
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)


def part(seed):
    dense = np.random.default_rng(seed).normal(size=(3, 4))
    return Part(f"part {seed}", dense, sp.csr_array(dense * (dense > 0)) if seed % 2 else None)


def assert_same(found, expected):
    assert found.name == expected.name
    assert np.array_equal(found.dense, expected.dense)
    assert (found.sparse is None) == (expected.sparse is None)
    assert expected.sparse is None or (found.sparse != expected.sparse).nnz == 0


@pytest.fixture
def whole():
    named = {"a.b": part(20), "llm:c": part(21), "$array": part(22), "0": None}
    listed = [part(seed) for seed in range(12)]
    return Whole(part(31), listed, named, None, {"v": np.arange(3)}, {"$array": 0.5})


@pytest.mark.parametrize("checksum", [True, False])
def test_lists_and_dicts_of_records_come_back_whole(whole, tmp_path, checksum):
    save_record(whole, tmp_path / "record", checksum=checksum)
    found = load_record(Whole, tmp_path / "record")
    assert list(found.named) == list(whole.named)
    assert (found.named.pop("0"), found.optional, found.weights) == (None, None, whole.weights)
    assert found.vectors["v"].tolist() == [0, 1, 2]
    pairs = [(found.first, whole.first), *zip(found.listed, whole.listed, strict=True)]
    for one, expected in pairs + [(found.named[key], whole.named[key]) for key in found.named]:
        assert_same(one, expected)


def test_any_changed_byte_of_the_arrays_is_noticed(whole, tmp_path):
    save_record(whole, tmp_path / "record")
    path = tmp_path / "record" / ARRAYS
    content = path.read_bytes()
    for place in np.random.default_rng(0).integers(len(content), size=40):
        damaged = bytearray(content)
        damaged[place] ^= 1
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="checksum"):
            load_record(Whole, path.parent)


def test_a_changed_field_is_noticed_and_changed_line_endings_are_not(whole, tmp_path):
    save_record(whole, tmp_path / "record")
    path = tmp_path / "record" / FIELDS
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert_same(load_record(Whole, path.parent).first, whole.first)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"first.name": "another"}))
    with pytest.raises(ValueError, match="checksum"):
        load_record(Whole, path.parent)


def test_saving_keeps_no_array_alive(tmp_path):
    record = Unseen(np.zeros((3, 2), np.float32))
    array = weakref.ref(record.logits)
    gc.disable()
    try:
        save_record(record, tmp_path / "record")
        del record
        assert array() is None
    finally:
        gc.enable()
