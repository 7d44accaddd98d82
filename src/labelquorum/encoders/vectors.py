"""Puts dense or sparse vectors on one footing: centred, of unit length where they are wide."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from labelquorum.common.geometry import main_axes, unit
from labelquorum.data.items import WIDE, Matrix

UNLIKE_UNITS = 20  # columns whose ranges differ by more are in different units


def is_sparse(vectors: Matrix) -> bool:
    """Tell whether these are like word counts, by their content and not by a file's format."""
    n, width = vectors.shape
    return bool(width >= 100 and (vectors != 0).sum() < 0.2 * n * width)


def dense(vectors: Matrix) -> np.ndarray:
    return vectors if isinstance(vectors, np.ndarray) else vectors.toarray()


@dataclass(frozen=True)
class Scaling:
    centre: np.ndarray  # (D,)
    gain: np.ndarray  # (D,) 0 for a constant column

    @classmethod
    def fit(cls, vectors: np.ndarray) -> Scaling:
        centre = vectors.mean(0, np.float64)
        ranges = vectors.max(0).astype(np.float64) - vectors.min(0)
        blocks = np.array_split(vectors, len(vectors) // 256 + 1)  # that stay in the cache
        spreads = np.sqrt(sum(np.square(b - centre).sum(0) for b in blocks) / len(vectors))
        varies = ranges > 0
        gain = varies.astype(np.float64)
        if varies.any() and ranges.max() > UNLIKE_UNITS * ranges[varies].min():
            # By the spread, but a column that is seldom set must not become huge where it is.
            gain[varies] /= np.maximum(spreads, ranges / 8)[varies]
        gain /= np.linalg.norm(gain * spreads) or 1
        return cls(centre.astype(np.float32), gain.astype(np.float32))

    def __call__(self, vectors: np.ndarray, overwrite: bool = False) -> np.ndarray:
        scaled = np.subtract(vectors, self.centre, out=vectors if overwrite else None)
        scaled *= self.gain
        return unit(scaled, out=scaled) if np.count_nonzero(self.gain) >= WIDE else scaled


@dataclass(frozen=True)
class Projection:
    """Latent semantic analysis: TF-IDF, then its main axes."""

    idf: np.ndarray  # (W,)
    axes: np.ndarray  # (W, D)
    centre: np.ndarray  # (D,)

    @classmethod
    def fit(cls, counts: sp.csr_array, width: int) -> Projection:
        holders = np.asarray((counts != 0).sum(0))
        idf = (1 + np.log((1 + counts.shape[0]) / (1 + holders))).astype(np.float32)
        weighted = _tf_idf(counts, idf)
        axes = main_axes(weighted, width)
        return cls(idf, axes, unit(weighted @ axes).mean(0))

    def tf_idf(self, counts: sp.csr_array) -> sp.csr_array:
        return _tf_idf(counts, self.idf)

    def __call__(self, counts: sp.csr_array) -> np.ndarray:
        projected = unit(self.tf_idf(counts) @ self.axes)
        return unit(projected - self.centre) * projected.any(1, keepdims=True)


def _tf_idf(counts: sp.csr_array, idf: np.ndarray) -> sp.csr_array:
    weighted = sp.csr_array(counts @ sp.diags_array(idf))
    return sp.csr_array(normalize(weighted)) if weighted.nnz else weighted
