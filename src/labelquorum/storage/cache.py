"""Remembers what a model made of each text or image, by content, across runs."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np
import platformdirs

from labelquorum.common.cluster import spread
from labelquorum.common.progress import track

S = TypeVar("S")
T = TypeVar("T")


def cache_folder() -> Path:
    return Path(os.environ.get("LABELQUORUM_CACHE") or platformdirs.user_cache_dir("labelquorum"))


def cached(
    model: str,
    inputs: Sequence[T],
    content: Callable[[T], bytes],
    compute: Callable[[S, list[bytes]], np.ndarray],
    shared: S,
    description: str,
    batch_size: int,
) -> np.ndarray:
    """(N, D) for each input: `compute(shared, contents)` runs on those that `model` has not seen.

    Each batch is committed, so an interrupted run loses one batch. The cache holds hashes, not
    content.
    """
    keys, unseen, found = [], {}, {}
    cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    path = cache_folder() / f"{hashlib.sha256(model.encode()).hexdigest()[:32]}.sqlite"
    with closing(sqlite3.connect(path, timeout=600)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        for one in inputs:
            raw = content(one)
            keys.append(key := hashlib.sha256(raw).digest())
            if row := store.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone():
                found[key] = row[0]
            else:
                unseen[key] = (len(raw), one)
        queue = sorted(unseen, key=lambda key: (-unseen[key][0], key))  # like lengths pad least
        batches = [queue[first : first + batch_size] for first in range(0, len(queue), batch_size)]
        results = spread(compute, shared, ([content(unseen[key][1]) for key in b] for b in batches))
        for batch in track(batches, description):
            vectors = next(results).astype(np.float32)
            made = {key: vector.tobytes() for key, vector in zip(batch, vectors, strict=True)}
            with store:
                store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", made.items())
            found |= made
    return np.frombuffer(bytearray().join(found[key] for key in keys), np.float32).reshape(
        len(keys), -1
    )
