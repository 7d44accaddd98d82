"""The whole way from items to the classifier's input, fitted once and stored with the model."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from labelquorum.common.geometry import (
    diffusion,
    root_mean_square,
    sample_rows,
    smooth,
    unit,
    with_loops,
)
from labelquorum.common.seeds import derive_seed, seeded
from labelquorum.data.items import Items, Matrix
from labelquorum.encoders import dgi, simclr
from labelquorum.encoders.pretrained import (
    IMAGE_MODEL,
    TEXT_MODEL,
    Pretrained,
    encode_images,
    encode_texts,
)
from labelquorum.encoders.vectors import Projection, Scaling, dense, is_sparse
from labelquorum.encoders.words import TOPICS, Words
from labelquorum.errors import InputError

GRAPH_HOPS = (2, 16)
MAX_SEEN = 50_000  # rows that settle the scaling


@dataclass(frozen=True)
class Embedding:
    """What the later stages know of the items."""

    features: np.ndarray  # (N, D) the classifier's input, with a mean square of 1
    n_own: int  # the first columns describe the item itself; the rest, its neighbours in a graph
    words: sp.csr_array | None = None  # (N, W) TF-IDF
    likeness: np.ndarray | None = None  # (N, C) cosine of each text to each class description
    distorted: np.ndarray | None = None  # (N, D) features of a distorted copy of each image


@dataclass(frozen=True)
class Featurizer:
    kind: str  # of the items: vectors, texts, images or graph
    pretrained: Pretrained | None = None
    simclr: np.ndarray | None = None
    width: int = 0  # of the vectors, given or encoded
    scaling: Scaling | None = None  # for dense vectors
    projection: Projection | None = None  # for sparse vectors
    words: Words | None = None
    dgi: np.ndarray | None = None
    gain: float = 1.0

    def __call__(self, items: Items, device: str = "cpu") -> np.ndarray:
        """(N, D) features. A row depends on its item and its graph neighbours alone."""
        if items.kind != self.kind:
            raise InputError(
                f"the model was fitted on {self.kind}, and these items are {items.kind}"
            )
        own = self.own(self.vectors(items, device), items.texts)
        return self.gain * self.with_neighbours(own, items.edges)

    def vectors(self, items: Items, device: str, distort: bool = False) -> Matrix:
        if self.pretrained and items.texts is not None:
            return encode_texts(self.pretrained, items.texts, device)
        if self.pretrained and items.images is not None:
            return encode_images(self.pretrained, items.images, device, distort)
        if self.simclr is not None and items.images is not None:
            return simclr.encode(self.simclr, items.images, device, distort)
        if items.vectors is not None:
            return items.vectors
        if items.edges is not None:  # a node with no attributes is described by its neighbours
            return with_loops(items.edges)
        raise InputError("the model was fitted on ready-made features, so it needs them here too")

    def own(self, vectors: Matrix, texts: list[str] | None, overwrite: bool = False) -> np.ndarray:
        if self.width and vectors.shape[1] != self.width:
            raise InputError(f"the model takes {self.width} features, not {vectors.shape[1]}")
        if self.scaling:
            own = self.scaling(dense(vectors), overwrite)
        elif self.projection:
            own = self.projection(sp.csr_array(vectors))
        if self.words and texts is None:
            raise InputError("the model was fitted on texts, so it needs them here too")
        if self.words and texts is not None:
            return np.hstack([own, self.words.projection(self.words.count(texts))])
        return own

    def with_neighbours(self, own: np.ndarray, edges: sp.csr_array | None) -> np.ndarray:
        if edges is None:
            return own
        if self.dgi is not None:
            return np.hstack([own, unit(dgi.encode(self.dgi, own, edges))])
        step = diffusion(edges)
        return np.hstack([own, *(unit(smooth(own, step, hops)) for hops in GRAPH_HOPS)])


def fit_featurizer(
    items: Items,
    encoder: str | None = None,
    *,
    descriptions: list[str] | None = None,
    distort: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "cpu",
) -> tuple[Featurizer, Embedding]:
    """Fit on the visible items, and embed them all. `distort` adds a second view of images.

    `overwrite` lets the features take the memory of the items' vectors.
    """
    with seeded(derive_seed(seed, "embed"), device):
        fitted, rows = _with_encoder(items, encoder, device), items.visible
        vectors = fitted.vectors(items, device)
        seen = vectors[rows[sample_rows(len(rows), MAX_SEEN)]]
        if is_sparse(seen):
            fitted = replace(fitted, projection=Projection.fit(sp.csr_array(vectors)[rows], TOPICS))
        else:
            fitted = replace(fitted, scaling=Scaling.fit(dense(seen)))
        if items.texts is not None:
            fitted = replace(fitted, words=Words.fit([items.texts[row] for row in rows]))
        own = fitted.own(vectors, items.texts, overwrite and not descriptions)
        if encoder == "dgi" and items.edges is not None:
            fitted = replace(fitted, dgi=dgi.fit(own, items.edges, device))
        features = fitted.with_neighbours(own, items.edges)
        fitted = replace(fitted, width=vectors.shape[1], gain=1 / root_mean_square(features, rows))
        features *= fitted.gain

        words = likeness = distorted = None
        if fitted.words and items.texts is not None:
            words = fitted.words.projection.tf_idf(fitted.words.count(items.texts))
        if descriptions and items.texts is not None:
            likeness = _likeness(fitted, items.texts, vectors, descriptions, encoder, device)
        if distort and items.images is not None and items.vectors is None:
            distorted = fitted.gain * fitted.own(fitted.vectors(items, device, distort=True), None)
    return fitted, Embedding(features, own.shape[1], words, likeness, distorted)


def _with_encoder(items: Items, encoder: str | None, device: str) -> Featurizer:
    fits = {"dgi": items.edges, "simclr": items.images}.get(
        encoder or "", items.texts or items.images
    )
    if encoder and fits is None:
        raise InputError(f"encoder={encoder} does not apply to {items.kind}")
    name = None if encoder == "dgi" else encoder
    if items.vectors is None and items.texts is not None:
        return Featurizer(items.kind, Pretrained.find(name or TEXT_MODEL, "text"))
    if items.vectors is None and items.images is not None:
        if name == "simclr":
            return Featurizer(
                items.kind, simclr=simclr.fit([items.images[row] for row in items.visible], device)
            )
        return Featurizer(items.kind, Pretrained.find(name or IMAGE_MODEL, "images"))
    return Featurizer(items.kind)


def _likeness(
    fitted: Featurizer,
    texts: list[str],
    vectors: Matrix,
    descriptions: list[str],
    encoder: str | None,
    device: str,
) -> np.ndarray:
    model = fitted.pretrained or Pretrained.find(
        encoder if encoder not in (None, "dgi") else TEXT_MODEL, "text"
    )
    if fitted.pretrained is None:
        # Ready-made vectors serve only if a few of them show that this model made them.
        probes = np.argsort([len(text) for text in texts])[
            np.linspace(0, len(texts) // 4, 16, dtype=int)
        ]
        ours, theirs = (
            encode_texts(model, [texts[row] for row in probes], device),
            dense(vectors[probes]),
        )
        if ours.shape != theirs.shape or np.median((unit(ours) * unit(theirs)).sum(1)) < 0.9:
            vectors = encode_texts(model, texts, device)
    return unit(dense(vectors)) @ unit(encode_texts(model, descriptions, device)).T
