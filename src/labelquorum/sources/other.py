"""Keeps the class `other` from the inferred sources. Its items have nothing in common, so no
cluster and no description stands for it."""

from dataclasses import replace

import numpy as np

from labelquorum.data.opinions import Opinions, is_unnamed
from labelquorum.data.other import place_of_other
from labelquorum.sources.answers import Answers


def inferred_classes(opinions: Opinions) -> np.ndarray:
    """Return the places of the classes that a cluster may stand for, if that leaves several.

    A class that only the gold that calibrates has shown gets none, as that gold may not name one.
    """
    places = np.arange(len(opinions.classes))
    is_untaught = np.isin(places, opinions.calibration) & ~np.isin(places, opinions.gold)
    is_untaught &= [not is_unnamed(name) for name in opinions.classes]
    has_only_gold = (opinions.gold >= 0).any() and not len(opinions.votes.item)
    is_left_out = places == place_of_other(opinions)
    if has_only_gold and opinions.descriptions is None:
        is_left_out |= is_untaught
    return places[~is_left_out] if (~is_left_out).sum() > 1 else places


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
