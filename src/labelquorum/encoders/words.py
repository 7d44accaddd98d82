"""Word counts: a view of texts that fails differently from a sentence encoder."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from labelquorum.common.geometry import sample_rows
from labelquorum.encoders.vectors import Projection

MAX_WORDS = 30_000
MIN_WORDS = 10
TOPICS = 128


@dataclass(frozen=True)
class Words:
    vocabulary: list[str]
    projection: Projection

    @classmethod
    def fit(cls, texts: list[str]) -> "Words | None":
        """Fit on the texts. Return None where too few words recur to say anything."""
        texts = [texts[row] for row in sample_rows(len(texts), 100_000)]
        counter = CountVectorizer(
            min_df=2, max_df=0.5, stop_words="english", max_features=MAX_WORDS
        )
        try:
            counts = _damped(counter.fit_transform(texts))
        except ValueError:  # no word is left
            return None
        vocabulary = counter.get_feature_names_out().tolist()
        return (
            cls(vocabulary, Projection.fit(counts, TOPICS))
            if len(vocabulary) >= MIN_WORDS
            else None
        )

    def count(self, texts: list[str]) -> sp.csr_array:
        """Return, as (N, W), 1 + the logarithm of each word's count."""
        return _damped(CountVectorizer(vocabulary=self.vocabulary).transform(texts))


def _damped(counts: sp.spmatrix) -> sp.csr_array:
    damped = sp.csr_array(counts, dtype=np.float32)
    damped.data = 1 + np.log(damped.data)
    return damped
