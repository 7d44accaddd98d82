"""The whole way from items to the classifier's input, fitted once and stored with the model."""

import logging
from dataclasses import dataclass, field, replace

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
from labelquorum.data.items import WIDE, Items, Matrix
from labelquorum.data.opinions import Opinions
from labelquorum.data.other import place_of_other
from labelquorum.encoders import dgi, simclr
from labelquorum.encoders.languages import (
    MIXED,
    Languages,
    in_words,
    languages_of,
    multilingual_share,
)
from labelquorum.encoders.pretrained import (
    IMAGE_MODEL,
    MULTILINGUAL_MODEL,
    TEXT_MODEL,
    Pretrained,
    encode_images,
    encode_texts,
)
from labelquorum.encoders.table import TableEncoder
from labelquorum.encoders.vectors import Projection, Scaling, dense, is_sparse
from labelquorum.encoders.words import TOPICS, Words
from labelquorum.errors import InputError

log = logging.getLogger(__name__)

GRAPH_HOPS = (2, 16)
UNLIKE_ALL = 0.05  # the share of the texts that are more like `other` than like any name
MAX_SEEN = 50_000  # rows that settle the scaling
MAX_TREE_COLUMNS = 100  # wider vectors are embeddings, in which no single column means anything


@dataclass(frozen=True)
class Embedding:
    """What the later stages know of the items."""

    features: np.ndarray  # (N, D) the classifier's input, with a mean square of 1
    n_own: int  # the first columns describe the item itself; the rest, its neighbours in a graph
    words: sp.csr_array | None = None  # (N, W) TF-IDF
    likeness: np.ndarray | None = None  # (N, C) cosine of each text to each class description
    distorted: np.ndarray | None = None  # (N, D) features of a distorted copy of each image
    word_columns: list[int] = field(default_factory=list)  # the features that come from `words`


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
    table: TableEncoder | None = None
    languages: Languages = field(default_factory=dict)  # of the fitted texts
    names: np.ndarray | None = None  # (C, width) the class descriptions as features, for `other`

    @property
    def notes(self) -> list[str]:
        """A sentence that names the encoder of the texts and their languages, if there are any."""
        if self.pretrained is None or not in_words(self.languages):
            return []
        return [f"The texts ({in_words(self.languages)}) are encoded by {self.pretrained.name}."]

    def __call__(self, items: Items, device: str = "cpu") -> np.ndarray:
        """Return (N, D) features. A row depends on its item and its graph neighbours alone."""
        if items.kind != self.kind:
            raise InputError(
                f"the model was fitted on {self.kind}, and these items are {items.kind}"
            )
        return self.gain * self.with_neighbours(self.own(items, device), items.edges)

    def table_columns(self, items: Items) -> np.ndarray | None:
        """Return (N, K) float32 for trees, in which no column depends on the rest of its row.

        These are the vectors if they are dense, narrow and not of a graph, and the encoded columns
        of the table. Return None if there are neither.
        """
        parts = [self.gain * self.table(items)] if self.table else []
        if self.has_narrow_vectors:
            parts.insert(0, dense(self._given_vectors(items)))
        return _side_by_side(parts) if parts else None

    @property
    def width_given(self) -> int:
        """The width of the vectors that items must come with, or 0 if they need none."""
        return 0 if self.pretrained is not None or self.simclr is not None else self.width

    @property
    def has_narrow_vectors(self) -> bool:
        is_narrow = self.scaling is not None and 0 < self.width_given <= MAX_TREE_COLUMNS
        return is_narrow and self.kind != "graph"

    @property
    def has_embeddings(self) -> bool:
        """Whether the features start with wide, dense vectors, which are compared by cosine."""
        is_wide = self.scaling is not None and np.count_nonzero(self.scaling.gain) >= WIDE
        return bool(is_wide) and not self.has_narrow_vectors and self.kind != "graph"

    def points(self, features: np.ndarray) -> np.ndarray:
        """Return the points between which distances are taken: embeddings, or else the features.

        The features hold an embedding's direction from the mean embedding. That hides an item that
        lacks what all others share, so each direction is followed back to the embeddings' sphere.
        """
        if not self.has_embeddings or self.scaling is None:
            return features
        centre = self.scaling.gain * self.scaling.centre
        directions = features[:, : self.width] / np.float32(self.gain)
        along = directions @ centre
        lengths = np.sqrt(along**2 + 1) - along  # whose mean square the scaling has made 1
        return (centre + lengths[:, None] * directions) / np.sqrt(centre @ centre + 1)

    def own(self, items: Items, device: str) -> np.ndarray:
        """Return the features of each item by itself, before `gain` and without its neighbours."""
        has_main = self.scaling or self.projection
        parts = [self.main(self.vectors(items, device), items.texts)] if has_main else []
        return _side_by_side([*parts, self.table(items)] if self.table else parts)

    def vectors(self, items: Items, device: str, distort: bool = False) -> Matrix:
        """Return what the encoder makes of the items, or else the vectors that they came with."""
        if self.pretrained and items.texts is not None:
            return encode_texts(self.pretrained, items.texts, device)
        if self.pretrained and items.images is not None:
            return encode_images(self.pretrained, items.images, device, distort)
        if self.simclr is not None and items.images is not None:
            return simclr.encode(self.simclr, items.images, device, distort)
        return self._given_vectors(items)

    def _given_vectors(self, items: Items) -> Matrix:
        vectors = items.vectors
        if vectors is None and items.edges is not None:
            vectors = with_loops(items.edges)  # a node with no attributes has its neighbours
        if vectors is None:
            raise InputError(
                "the model was fitted on ready-made features, so it needs them here too"
            )
        if self.width and vectors.shape[1] != self.width:
            raise InputError(f"the model takes {self.width} features, not {vectors.shape[1]}")
        if isinstance(vectors, np.ndarray) and np.isnan(vectors.sum()):  # gaps that the fit had not
            usual = self.scaling.centre if self.scaling else np.float32(0)
            return np.where(np.isnan(vectors), usual, vectors)
        return vectors

    def main(self, vectors: Matrix, texts: list[str] | None, overwrite: bool = False) -> np.ndarray:
        """Return the features that come from the vectors and from the words of the texts."""
        if self.scaling:
            main = self.scaling(dense(vectors), overwrite)
        elif self.projection:
            main = self.projection(sp.csr_array(vectors))
        if self.words and texts is None:
            raise InputError("the model was fitted on texts, so it needs them here too")
        if self.words and texts is not None:
            return np.hstack([main, self.words.projection(self.words.count(texts))])
        return main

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
    opinions: Opinions | None = None,
    descriptions: list[str] | None = None,
    distort: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "cpu",
) -> tuple[Featurizer, Embedding]:
    """Fit on the visible items, and embed them all.

    The `opinions` that may train show which columns of a table matter. `distort` adds a second
    view of images. `overwrite` lets the features take the memory of the items' vectors.
    """
    with seeded(derive_seed(seed, "embed"), device):
        described = opinions.descriptions if opinions else None
        fitted = _with_encoder(items, encoder, described or [], device)
        parts, words, likeness, names = [], None, None, None
        if _has_vectors(items):
            vectors = fitted.vectors(items, device)
            fitted = _fit_main(fitted, vectors, items)
            if descriptions and items.texts is not None:
                likeness, names = _likeness(
                    fitted, items.texts, vectors, descriptions, encoder, device
                )
            overwrite = overwrite and not fitted.has_narrow_vectors
            parts.append(fitted.main(vectors, items.texts, overwrite))
        if items.feature_columns:
            table = TableEncoder.fit(items, parts[0] if parts else None, _tally(items, opinions))
            if table and table.leads and "found text" in items.columns:
                log.info("The text goes with none of the labels, and gets no weight")
                fitted, parts = Featurizer(items.kind), []
            fitted = replace(fitted, table=table)
            parts += [table(items)] if table else []
        if not parts:
            raise InputError("no column varies among the items to fit")
        own = _side_by_side(parts)
        if encoder == "dgi" and items.edges is not None:
            fitted = replace(fitted, dgi=dgi.fit(own, items.edges, device))
        features, n_own = fitted.with_neighbours(own, items.edges), own.shape[1]
        fitted = replace(fitted, gain=1 / root_mean_square(features, items.visible))
        features *= fitted.gain

        other = place_of_other(opinions) if opinions else None
        if likeness is not None and other is not None:
            # No words describe it, so it is as like every text as the best name is at its worst.
            likeness[:, other] = np.quantile(np.delete(likeness, other, 1).max(1), UNLIKE_ALL)
            if names is not None and fitted.scaling:
                names = fitted.gain * fitted.scaling(np.delete(names, other, 0))
                fitted = replace(fitted, names=names)

        word_columns = []
        if fitted.words and items.texts is not None:
            words = fitted.words.projection.tf_idf(fitted.words.count(items.texts))
            n_topics = fitted.words.projection.axes.shape[1]
            word_columns = list(range(parts[0].shape[1]))[-n_topics:]
        distorted = None
        if distort and items.images is not None and items.vectors is None:
            distorted = fitted.gain * fitted.main(fitted.vectors(items, device, distort=True), None)
    return fitted, Embedding(features, n_own, words, likeness, distorted, word_columns)


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    """Join columns, with no copy of a single part."""
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _has_vectors(items: Items) -> bool:
    """Tell whether anything but the columns of a table describes the items."""
    parts = (items.texts, items.images, items.vectors)
    return any(part is not None for part in parts) or not items.feature_columns


def _fit_main(fitted: Featurizer, vectors: Matrix, items: Items) -> Featurizer:
    rows = items.visible
    seen = vectors[rows[sample_rows(len(rows), MAX_SEEN)]]
    if is_sparse(seen):
        fitted = replace(fitted, projection=Projection.fit(sp.csr_array(vectors)[rows], TOPICS))
    else:
        fitted = replace(fitted, scaling=Scaling.fit(dense(seen)))
    if items.texts is not None:
        texts = [items.texts[row] for row in rows]
        fitted = replace(fitted, words=Words.fit(texts, fitted.languages))
    return replace(fitted, width=vectors.shape[1])


def _tally(items: Items, opinions: Opinions | None) -> np.ndarray | None:
    """Return the (N, C) tally of the labels that may train, or None if there are none."""
    if opinions is None:
        return None
    tally = opinions.evidence(opinions.votes, items.held_out).tally()
    tally[items.held_out] = 0
    return tally if tally.any() else None


def _with_encoder(
    items: Items, encoder: str | None, descriptions: list[str], device: str
) -> Featurizer:
    needs = {"dgi": items.edges, "simclr": items.images}
    if encoder and needs.get(encoder, items.texts or items.images) is None:
        raise InputError(f"encoder={encoder} does not apply to {items.kind}")
    name = None if encoder == "dgi" else encoder
    if items.texts is not None:
        texts = [items.texts[row] for row in items.visible]
        languages = languages_of(texts)
        if items.vectors is not None:
            return Featurizer(items.kind, languages=languages)
        model = Pretrained.find(name or default_text_model(texts, descriptions), "text")
        return Featurizer(items.kind, model, languages=languages)
    if items.vectors is None and items.images is not None:
        if name == "simclr":
            return Featurizer(
                items.kind, simclr=simclr.fit([items.images[row] for row in items.visible], device)
            )
        return Featurizer(items.kind, Pretrained.find(name or IMAGE_MODEL, "images"))
    return Featurizer(items.kind)


def default_text_model(texts: list[str], descriptions: list[str]) -> str:
    """Return the English model, unless many of the texts or the class descriptions need another."""
    # Class names are few and short, so the bar is higher for them.
    has_foreign_names = multilingual_share(descriptions) > 0.5
    is_foreign = multilingual_share(texts) >= MIXED or has_foreign_names
    return MULTILINGUAL_MODEL if is_foreign else TEXT_MODEL


def _likeness(
    fitted: Featurizer,
    texts: list[str],
    vectors: Matrix,
    descriptions: list[str],
    encoder: str | None,
    device: str,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the (N, C) cosine of each text to each description, and the descriptions' (C, D)
    vectors, unless another model made the texts' `vectors`."""
    model, is_one_model = fitted.pretrained, True
    if model is None:
        name = None if encoder == "dgi" else encoder
        model = Pretrained.find(name or default_text_model(texts, descriptions), "text")
        # Ready-made vectors serve only if a few of them show that this model made them.
        by_length = np.argsort([len(text) for text in texts])
        probes = by_length[np.linspace(0, len(texts) // 4, 16, dtype=int)]
        ours = encode_texts(model, [texts[row] for row in probes], device)
        theirs = dense(vectors[probes])
        if ours.shape != theirs.shape or np.median((unit(ours) * unit(theirs)).sum(1)) < 0.9:
            vectors, is_one_model = encode_texts(model, texts, device), False
    names = encode_texts(model, descriptions, device)
    return unit(dense(vectors)) @ unit(names).T, names if is_one_model else None
