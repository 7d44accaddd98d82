"""The class names or descriptions as a source: which of them each text is most like."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from labelquorum.common.geometry import unit
from labelquorum.sources.corpus import Corpus

# Some descriptions are near to every text. But so is that of a large class, so only this share of
# a description's mean likeness is taken off.
CENTRING = 0.25
ROUNDS, CENTRES_WEIGHT = 3, 0.5
CLEAR, SHARPNESS = 6.0, 4.0  # log-odds per spread: in finding the centres, and in the vote


def names(corpus: Corpus) -> pd.DataFrame:
    """Join a text's likeness to each description with that to the centre of the class's texts."""
    likeness = corpus.likeness - CENTRING * corpus.likeness.mean(0)
    by_name = scores = _standard(likeness + corpus.smooth(likeness, hops=2))
    points = unit(corpus.features)
    for _ in range(ROUNDS):
        centres = unit(softmax(CLEAR * scores, axis=1).T @ points)
        scores = _standard(by_name + CENTRES_WEIGHT * _standard(points @ centres.T))
    return pd.DataFrame(softmax(SHARPNESS * scores, axis=1), columns=corpus.classes)


def _standard(scores: np.ndarray) -> np.ndarray:
    centred = scores - scores.mean(1, keepdims=True)
    return centred / (centred.std() + 1e-9)
