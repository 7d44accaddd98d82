"""A Gaussian mixture. Unlike k-means, it lets clusters differ in size and lie at a slant."""

import numpy as np
from sklearn.mixture import GaussianMixture

from labelquorum.common.geometry import compress, one_hot, sample_rows, shares, unit
from labelquorum.sources.contrastive import contrastive
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.kmeans import kmeans

RIDGE = 0.1  # of the variance within clusters, added to the covariances


def mixture(corpus: Corpus) -> np.ndarray:
    """Fit in many dimensions with one shared covariance; on a graph, a few and one for each
    cluster."""
    tied = corpus.edges is None
    if tied:
        points, start = corpus.smooth(corpus.components, 1), corpus.once(contrastive)
    else:
        points = compress(unit(corpus.smooth(corpus.components, 10)), min(corpus.n_classes + 2, 32))
        start = corpus.once(kmeans)
    points, start = points.astype(np.float64), start.argmax(1)
    members = one_hot(start, corpus.n_classes)
    means = shares(members.T) @ points
    variance = (points - means[start]).var(0).mean() + 1e-9
    precision = np.eye(points.shape[1]) / variance
    model = GaussianMixture(
        corpus.n_classes,
        covariance_type="tied" if tied else "full",
        reg_covar=RIDGE * variance,
        weights_init=shares(members.sum(0, dtype=np.float64) + 1),
        means_init=means,
        precisions_init=precision if tied else np.stack([precision] * corpus.n_classes),
        max_iter=20,
    )
    return model.fit(points[sample_rows(len(points), 20_000)]).predict_proba(points)
