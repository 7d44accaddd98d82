"""Latent Dirichlet allocation (Blei et al., 2003), with a topic per class."""

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation

from labelquorum.sources.corpus import Corpus


def lda(corpus: Corpus) -> np.ndarray:
    model = LatentDirichletAllocation(corpus.n_classes, max_iter=20, random_state=corpus.seed)
    return model.fit_transform(corpus.words.sign())
