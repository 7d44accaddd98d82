"""Keeps the class `other` from the inferred sources. Its items have nothing in common, so no
cluster and no description stands for it."""

from dataclasses import replace

import numpy as np

from labelquorum.data.opinions import Opinions
from labelquorum.sources.answers import Answers


def inferred_classes(opinions: Opinions) -> np.ndarray:
    """Return the places of all classes but `other`, unless that would leave a single one."""
    classes = opinions.classes
    return np.flatnonzero([name != opinions.other or len(classes) == 2 for name in classes])


def among(answers: Answers, kept: np.ndarray) -> Answers:
    """Return the answers so far, and the corpus, as if there were only the `kept` classes."""
    corpus = answers.corpus
    corpus = replace(
        corpus,
        classes=[corpus.classes[k] for k in kept],
        descriptions=corpus.descriptions and [corpus.descriptions[k] for k in kept],
        likeness=None if corpus.likeness is None else corpus.likeness[:, kept],
    )
    named = {name: column[:, kept] for name, column in answers.named.items()}
    return replace(answers, corpus=corpus, named=named)


def in_all_classes(
    columns: dict[str, np.ndarray], kept: np.ndarray, n_classes: int
) -> dict[str, np.ndarray]:
    """Return each source's votes for the `kept` classes as (N, `n_classes`)."""
    places = np.eye(n_classes, dtype=np.float32)[kept]
    return {name: column @ places for name, column in columns.items()}
