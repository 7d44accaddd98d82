"""Runs the inferred sources, and puts their votes beside the user's own."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from labelquorum.correction.align import align
from labelquorum.correction.redundancy import find_copies
from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions, check_stray_votes, class_indices
from labelquorum.data.tables import spelled
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.errors import InputError
from labelquorum.geometry import one_hot, sample_rows, shares
from labelquorum.sources import Source
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.plan import choose_sources, untied_names
from labelquorum.training import derive_seed

log = logging.getLogger(__name__)

MAX_ITEMS = 30_000  # that sources vote on; the classifier carries their votes to the rest
MIN_AGREEMENT = (
    0.5  # Cohen's kappa with the class names, under which a clustering found something else
)


def infer_labels(
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    sources: list[str],
    unknown_votes: str = "error",
    seed: int = 0,
    device: str = "cpu",
) -> Quorum:
    chosen = choose_sources(sources, items, opinions)
    rows = items.visible
    if items.edges is None:
        rows = rows[sample_rows(len(rows), MAX_ITEMS, seed)]
    corpus = _corpus(items, embedding, opinions, rows, seed, device)

    named: dict[str, np.ndarray] = {}
    clusterings: dict[str, np.ndarray] = {}
    dropped: dict[str, str] = {}

    def consult(sources: Mapping[str, Source]) -> None:
        for name, source in sources.items():
            if source.needs == "texts" and corpus.words is None:
                dropped[name] = "too few words recur"
                continue
            try:
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    answer = corpus.once(source.vote, None if source.clusters else name)
                column, is_named = _as_column(
                    name, answer, corpus, opinions.named and not source.clusters, unknown_votes
                )
            except (InputError, MemoryError):
                raise
            except Exception as error:
                dropped[name] = (
                    f"failed with {type(error).__name__}: {' '.join(str(error).split())[:200]}"
                )
                continue
            if is_named:
                named[name] = column
            elif len(np.unique(column[column.any(1)].argmax(1))) < 2:
                dropped[name] = "found a single cluster"
            else:
                clusterings[name] = column

    consult({name: source for name, source in chosen.items() if not source.clusters})
    anchor = sum(
        named.values(),
        opinions.votes.tally()[rows] + 10 * one_hot(opinions.gold[rows], corpus.n_classes),
    )
    if not anchor.any() and untied_names(opinions):
        raise InputError(f"no source ties the class names to the items{_reasons(dropped)}")
    if (anchor.max(0) > 0).all():
        corpus.hint = shares(anchor) ** 2
    consult({name: source for name, source in chosen.items() if source.clusters})
    aligned = (
        align(clusterings, corpus.n_classes, anchor if anchor.any() else None)
        if clusterings
        else {}
    )
    if named and "default" in sources:
        for name in set(aligned) - set(sources):
            if _kappa(aligned[name], anchor) < MIN_AGREEMENT:
                dropped[name] = "its clusters are not these classes"

    votes = Votes.from_columns(named | aligned, len(rows), corpus.n_classes)
    votes = Votes(votes.names, len(items), rows[votes.item], votes.source, votes.probabilities)
    votes = opinions.votes.join(votes.where(~items.held_out[votes.item]))
    dropped |= {
        copy: f"adds nothing to {of}" for copy, of in find_copies(votes.without(dropped)).items()
    }
    for name, why in dropped.items():
        log.warning("Source %s is dropped: %s", name, why)
    quorum = Quorum(votes, sorted(aligned), dropped)
    if not len(quorum.trusted.item):
        raise InputError(f"no source votes on any fitted item{_reasons(dropped)}")
    return quorum


def _reasons(dropped: dict[str, str]) -> str:
    return "".join(f"; {name}: {why}" for name, why in dropped.items())


def _corpus(
    items: Items, embedding: Embedding, opinions: Opinions, rows: np.ndarray, seed: int, device: str
) -> Corpus:
    def pick(values: Any) -> Any:
        if isinstance(values, list):
            return [values[row] for row in rows]
        return None if values is None else values[rows]

    return Corpus(
        features=embedding.features[rows, : embedding.n_own],
        classes=opinions.classes,
        seed=derive_seed(seed, "sources"),
        device=device,
        descriptions=opinions.descriptions,
        texts=pick(items.texts),
        images=pick(items.images),
        words=pick(embedding.words),
        edges=items.edges,
        distorted=pick(embedding.distorted),
        likeness=pick(embedding.likeness),
    )


def _as_column(
    name: str, answer: Any, corpus: Corpus, may_be_named: bool, unknown_votes: str
) -> tuple[np.ndarray, bool]:
    """A source's answer as (N, K) probabilities, and whether its columns are the classes."""
    if len(answer) != len(corpus):
        raise ValueError(f"{len(answer)} answers for {len(corpus)} items")
    if np.ndim(answer) == 1:
        labels = spelled(pd.Series(list(answer), dtype=object))
        answer = pd.get_dummies(labels.mask(labels == "-1"))
    column = np.nan_to_num(np.asarray(answer, dtype=np.float32), posinf=-1)
    if (column < 0).any():
        raise ValueError("probabilities must be finite and not negative")
    if isinstance(answer, pd.DataFrame) and may_be_named:
        places = class_indices(spelled(answer.columns.to_series()), corpus.classes)
        if (places >= 0).any():
            strays = answer.columns[places < 0]
            check_stray_votes(strays, corpus.classes, unknown_votes, f"source {name}")
            known = places[column.argmax(1), None] >= 0
            return shares(column @ one_hot(places, corpus.n_classes)) * known, True
    return shares(column), False


def _kappa(votes: np.ndarray, anchor: np.ndarray) -> float:
    first, second = (
        one_hot(rows[anchor.any(1)].argmax(1), anchor.shape[1]) for rows in (votes, anchor)
    )
    chance = first.mean(0) @ second.mean(0)
    return float(((first * second).sum(1).mean() - chance) / max(1 - chance, 1e-9))
