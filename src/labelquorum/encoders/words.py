"""Word counts: a view of texts that fails differently from a sentence encoder."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from labelquorum.common.geometry import one_hot, sample_rows, shares
from labelquorum.encoders.languages import Languages, stop_words
from labelquorum.encoders.splitting import Splitter
from labelquorum.encoders.vectors import Projection

MAX_WORDS = 30_000
MIN_WORDS = 10
TOPICS = 128
TELLING = 8  # words that describe a class


@dataclass(frozen=True)
class Words:
    vocabulary: list[str]
    projection: Projection
    splitter: Splitter | None = None  # formats 1 to 3 have none, and split as scikit-learn does

    @classmethod
    def fit(cls, texts: list[str], languages: Languages) -> Words | None:
        """Fit on the texts. Return None where too few words recur to say anything."""
        texts = [texts[row] for row in sample_rows(len(texts), 100_000)]
        left_out = stop_words(languages)
        splitter = Splitter.fit(texts, left_out)

        def content_words(text: str) -> list[str]:
            return [word for word in splitter(text) if word not in left_out]

        counter = CountVectorizer(
            analyzer=content_words, min_df=2, max_df=0.5, max_features=MAX_WORDS
        )
        try:
            counts = _damped(counter.fit_transform(texts))
        except ValueError:  # no word is left
            return None
        vocabulary = counter.get_feature_names_out().tolist()
        if len(vocabulary) < MIN_WORDS:
            return None
        return cls(vocabulary, Projection.fit(counts, TOPICS), splitter)

    def count(self, texts: list[str]) -> sp.csr_array:
        """Return, as (N, W), 1 + the logarithm of each word's count."""
        counter = CountVectorizer(analyzer=self.splitter or "word", vocabulary=self.vocabulary)
        return _damped(counter.transform(texts))


def telling_words(
    weighted: sp.csr_array, vocabulary: list[str], labels: np.ndarray, n_classes: int
) -> list[str]:
    """Return, joined by commas, the words that most set each class apart in the (N, W) TF-IDF."""
    mass = (weighted.T @ one_hot(labels, n_classes)).T
    inside, overall = shares(mass), shares(mass.sum(0))
    divergences = inside * np.log((inside + 1e-9) / (overall + 1e-9))  # each word's part in the KL
    best = np.argsort(-divergences, axis=1)[:, :TELLING]
    return [
        ", ".join(vocabulary[word] for word in words if row[word] > 0)
        for row, words in zip(divergences, best, strict=True)
    ]


def _damped(counts: sp.spmatrix) -> sp.csr_array:
    damped = sp.csr_array(counts, dtype=np.float32)
    damped.data = 1 + np.log(damped.data)
    return damped
