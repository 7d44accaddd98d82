"""Remembers what a model made of each text or image, by content, across runs.

The cache only saves time. One that is damaged, read-only or full never fails a run.
"""

import functools
import hashlib
import os
import sqlite3
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import platformdirs

from labelquorum.common.cluster import spread
from labelquorum.common.progress import track

TABLE = "checked_vectors"
DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_IOERR_SHORT_READ")


def cache_folder() -> Path:
    return Path(os.environ.get("LABELQUORUM_CACHE") or platformdirs.user_cache_dir("labelquorum"))


def writable_cache_folder() -> Path:
    """Return the cache, or a folder that ends with this process if the cache is read-only."""
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        if os.access(cache_folder(), os.W_OK):
            return cache_folder()
    return Path(_temporary_folder().name)


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="labelquorum-")


def cached[T, S](
    model: str,
    inputs: Sequence[T],
    content: Callable[[T], bytes],
    compute: Callable[[S, list[bytes]], np.ndarray],
    shared: S,
    description: str,
    batch_size: int,
) -> np.ndarray:
    """Return (N, D) vectors. `compute(shared, contents)` runs on the inputs that are not cached.

    Each batch is committed, so an interrupted run loses one batch. The cache holds hashes, not
    content.
    """
    keys, unseen, found = [], {}, {}
    with closing(_Store(model)) as store:
        for one in inputs:
            raw = content(one)
            key = hashlib.sha256(raw).digest()
            keys.append(key)
            vector = store.get(key)
            if vector is None:
                unseen[key] = (len(raw), one)
            else:
                found[key] = vector
        queue = sorted(unseen, key=lambda key: (-unseen[key][0], key))  # like lengths pad least
        batches = [queue[first : first + batch_size] for first in range(0, len(queue), batch_size)]
        results = spread(compute, shared, ([content(unseen[key][1]) for key in b] for b in batches))
        for batch in track(batches, description):
            vectors = next(results).astype(np.float32)
            made = {key: vector.tobytes() for key, vector in zip(batch, vectors, strict=True)}
            store.put(made)
            found |= made
    joined = bytearray().join(found[key] for key in keys)
    return np.frombuffer(joined, np.float32).reshape(len(keys), -1)


class _Store:
    """One model's vectors in SQLite. Each has a checksum, as SQLite misses damage to a value."""

    def __init__(self, model: str) -> None:
        self.path = cache_folder() / f"{hashlib.sha256(model.encode()).hexdigest()[:32]}.sqlite"
        self.database: sqlite3.Connection | None = None
        self._open()
        if self.database is None:
            self._open()  # a damaged file is gone by now

    def _open(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.database = sqlite3.connect(self.path, timeout=600)
            self.database.execute(
                f"CREATE TABLE IF NOT EXISTS {TABLE} (key BLOB PRIMARY KEY, vector BLOB, crc INT)"
            )
        except (OSError, ValueError, sqlite3.Error) as error:
            self._give_up(error)

    def get(self, key: bytes) -> bytes | None:
        if self.database is None:
            return None
        try:
            query = f"SELECT CAST(vector AS BLOB), crc FROM {TABLE} WHERE key = ?"
            vector, crc = self.database.execute(query, [key]).fetchone() or (None, None)
        except sqlite3.Error as error:
            self._give_up(error)
            return None
        return vector if vector and crc == zlib.crc32(key + vector) else None

    def put(self, vectors: dict[bytes, bytes]) -> None:
        if self.database is None:
            return
        rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in vectors.items()]
        try:
            with self.database:
                self.database.executemany(f"INSERT OR REPLACE INTO {TABLE} VALUES (?, ?, ?)", rows)
        except sqlite3.Error as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        """Go on without the file, and remove it if it is damaged, so that it is made anew."""
        self.close()
        if getattr(error, "sqlite_errorname", "").startswith(DAMAGED):
            with suppress(OSError):
                self.path.unlink()

    def close(self) -> None:
        if self.database is not None:
            self.database.close()
        self.database = None
