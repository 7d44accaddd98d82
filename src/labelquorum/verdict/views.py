"""The forms in which the learners see the items."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelquorum.data.items import Items
from labelquorum.encoders.featurizer import Featurizer

BUCKETS = 2**18  # that character n-grams are hashed into
LONGEST_GRAM, MAX_CHARACTERS = 4, 1000
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Views:
    """Some items and their (N, D) features. `views[name]` is computed when it is first needed."""

    featurizer: Featurizer
    items: Items
    features: np.ndarray
    _made: dict[str, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: np.ndarray) -> Views:
        items = self.items
        if not self.featurizer.has_narrow_vectors:  # which no view reads, and which may be large
            items = replace(items, vectors=None)
        return Views(self.featurizer, items.take(rows), self.features[rows])

    def __getitem__(self, name: str) -> Any:
        """Return a matrix with a row per item, or None if these items have no such view."""
        if name not in self._made:
            self._made[name] = getattr(self, f"_{name}")()
        return self._made[name]

    def _features(self) -> np.ndarray:
        return self.features

    def _embedding(self) -> np.ndarray | None:
        """Return the encoder's part of the features, where words or neighbours add more to them."""
        featurizer = self.featurizer
        width = featurizer.projection.axes.shape[1] if featurizer.projection else featurizer.width
        return self.features[:, :width] if 0 < width < self.features.shape[1] else None

    def _columns(self) -> np.ndarray | None:
        is_graph = self.featurizer.kind == "graph"
        return None if is_graph else self.featurizer.table_columns(self.items)

    def _words(self) -> sp.csr_array | None:
        words, texts = self.featurizer.words, self.items.texts
        return words.count(texts) if words and texts else None

    def _characters(self) -> sp.csr_array | None:
        return character_counts(self.items.texts) if self.items.texts else None


def character_counts(texts: list[str]) -> sp.csr_array:
    """Return (N, BUCKETS) 1 + the log of the count of each run of one to four characters.

    The hash is part of the stored format.
    """
    padded = [f" {' '.join(text[:MAX_CHARACTERS].casefold().split())} " for text in texts]
    raw = "".join(padded).encode("utf-32-le", "surrogatepass")
    characters = np.frombuffer(raw, np.uint32).astype(np.uint64)
    owners = np.repeat(np.arange(len(texts), dtype=np.int32), [len(text) for text in padded])
    hashes, rows, buckets = np.zeros_like(characters), [], []
    for last in range(LONGEST_GRAM):
        ends = characters[last:]
        hashes = (hashes[: len(ends)] + ends) * MULTIPLIER
        in_one_text = owners[: len(ends)] == owners[last:]
        rows.append(owners[last:][in_one_text])
        buckets.append((hashes[in_one_text] >> np.uint64(40)).astype(np.int32) % BUCKETS)
    places = np.concatenate(rows), np.concatenate(buckets)
    counts = sp.csr_array((np.ones(len(places[0]), np.float32), places), (len(texts), BUCKETS))
    counts.data = 1 + np.log(counts.data)
    return counts
