"""The class names or descriptions as a source: which of them each text is most like."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from labelquorum.common.geometry import unit
from labelquorum.sources.corpus import Corpus

# Some descriptions are near to every text. Their likeness to the least like texts shows that, as
# their mean likeness does not: that of a large class is high too.
LEAST_LIKE, CENTRING = 0.05, 0.6
ROUNDS, CENTRES_WEIGHT = 3, 0.5
CLEAR, SHARPNESS = 6.0, 4.0  # log-odds per spread: in finding the centres, and in the vote


def names(corpus: Corpus) -> pd.DataFrame:
    """Join a text's likeness to each description with that to the centre of the class's texts."""
    likeness = corpus.likeness - CENTRING * np.quantile(corpus.likeness, LEAST_LIKE, axis=0)
    by_name = scores = _standard(likeness + corpus.smooth(likeness, hops=2))
    points = unit(corpus.features)
    for _ in range(ROUNDS):
        centres = unit(softmax(CLEAR * scores, axis=1).T @ points)
        scores = _standard(by_name + CENTRES_WEIGHT * _standard(points @ centres.T))
    return pd.DataFrame(softmax(SHARPNESS * scores, axis=1), columns=corpus.classes)


def _standard(scores: np.ndarray) -> np.ndarray:
    centred = scores - scores.mean(1, keepdims=True)
    return centred / (centred.std() + 1e-9)
