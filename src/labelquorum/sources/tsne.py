"""Ward's clustering of a t-SNE map, which follows curved classes that k-means cuts across."""

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.manifold import TSNE

from labelquorum.common.geometry import nearest, one_hot, sample_rows
from labelquorum.sources.corpus import Corpus

MAPPED = 2000  # items on the map; the others follow their nearest mapped ones


def tsne(corpus: Corpus) -> np.ndarray:
    points = np.ascontiguousarray(corpus.components[:, :64])
    mapped = points[sample_rows(len(points), MAPPED, corpus.seed)]
    if points.shape[1] <= 2 or not np.ptp(mapped, axis=0).any():  # a map already, or a single point
        layout = mapped
    else:
        perplexity = min(30, len(mapped) / corpus.n_classes / 2)
        layout = TSNE(perplexity=perplexity, max_iter=500, random_state=corpus.seed).fit_transform(
            mapped
        )
    members = one_hot(
        AgglomerativeClustering(corpus.n_classes).fit_predict(layout), corpus.n_classes
    )
    return members[nearest(points, mapped, 1 if len(points) <= MAPPED else 5)].mean(1)
