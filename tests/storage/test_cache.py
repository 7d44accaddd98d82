import sqlite3

import numpy as np
import pytest

from labelquorum.storage.cache import cached

TEXTS = [str(number) for number in range(1, 41)]
EXPECTED = np.arange(1, 41)[:, None] * np.ones(1500)  # a vector is longer than a page of SQLite


@pytest.fixture
def encode(tmp_path, monkeypatch):
    """Return a function that checks the vectors of `TEXTS`, and counts those that it computed."""
    monkeypatch.setenv("LABELQUORUM_CACHE", str(tmp_path / "cache"))

    def compute(computed, contents):
        computed += contents
        return np.array([[int(content)] * 1500 for content in contents])

    def encode(texts=TEXTS):
        computed = []
        vectors = cached("model", texts, str.encode, compute, computed, "", 8)
        assert np.array_equal(vectors, EXPECTED[: len(texts)])
        return len(computed)

    return encode


def test_a_cache_that_is_cut_short_or_overwritten_gives_right_vectors_and_mends(encode, tmp_path):
    assert encode() == 40
    (path,) = (tmp_path / "cache").iterdir()
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    damaged = [whole[:size] for size in (0, 50, 4096, len(whole) // 2, len(whole) - 100)]
    for place in rng.integers(len(whole) - 3000, size=15):
        damaged.append(whole[:place] + rng.bytes(3000) + whole[place + 3000 :])
    for content in damaged:
        path.write_bytes(content)
        encode()
        encode()
        assert encode() == 0


def test_a_read_only_cache_is_still_read(encode, monkeypatch):
    encode(TEXTS[:30])
    connect = sqlite3.connect
    monkeypatch.setattr(  # a file's mode would not stop root
        sqlite3, "connect", lambda path, timeout: connect(f"file:{path}?mode=ro", uri=True)
    )
    assert [encode(), encode()] == [10, 10]


def test_a_cache_that_cannot_be_created_is_done_without(encode, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert [encode(), encode()] == [40, 40]
