"""The simple things that a user could do instead. Each gives (N,) labels, by the method's name."""

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from labelquorum.common.geometry import one_hot, shares, unit
from labelquorum.verdict.views import Views

MAX_WARD = 6000  # items; it is quadratic


def columns_of(run):
    return Views(run.fit["featurizer"], run.items, run.features)["columns"]


def vectors_of(run):
    """Return the standardised table, the encoder's vectors, or a graph's smoothed attributes."""
    featurizer, columns = run.fit["featurizer"], columns_of(run)
    if columns is not None:
        return StandardScaler().fit_transform(columns) / columns.shape[1] ** 0.5
    return unit(run.features if run.items.texts is None else featurizer.vectors(run.items, "cpu"))


def logistic(run, rows, labels, inputs=None):
    inputs = vectors_of(run) if inputs is None else inputs
    if len(set(labels)) == 1:
        return np.full(inputs.shape[0], labels[0])
    return LogisticRegression(alpha=1 / 30, max_iter=300).fit(inputs[rows], labels).predict(inputs)


def aggregations(votes):
    belief = shares(votes.tally())
    for _ in range(30):
        counts = votes.joint_counts(belief) + 0.01
        prior = np.log(belief[votes.voted].mean(0) + 1e-9)
        evidence = votes.evidence(np.log(counts / counts.sum(1, keepdims=True)))
        belief = softmax(prior + evidence, axis=1)
    return {"majority vote": votes.majority(), "Dawid-Skene": belief.argmax(1)}


def votes_and_gold(run, rows):
    votes, gold = run.opinions.votes, np.full(len(run.truth), -1)
    gold[rows] = run.truth[rows]
    right = votes.chance_right(one_hot(gold, votes.n_classes))
    best = votes.where(votes.source == np.bincount(votes.source, right).argmax())
    by_best = votes.majority()
    by_best[best.item] = best.labels
    both = sp.hstack([0.2 * votes.marks, 0.3 * vectors_of(run)], "csr")
    by_gold = logistic(run, rows, gold[rows], both)
    return {"best source by the gold": by_best, "logistic regression": by_gold}


def supervised(run, rows):
    labels, columns = {"logistic regression": logistic(run, rows, run.truth[rows])}, columns_of(run)
    if columns is not None:
        trees = HistGradientBoostingClassifier(min_samples_leaf=5, max_iter=50, random_state=0)
        labels["boosted trees"] = trees.fit(columns[rows], run.truth[rows]).predict(columns)
    return labels


def clusters(run):
    vectors, count = vectors_of(run), len(run.opinions.classes)
    labels = {"k-means": KMeans(count, n_init=5, random_state=run.seed).fit_predict(vectors)}
    if len(vectors) <= MAX_WARD:
        labels["Ward"] = AgglomerativeClustering(count).fit_predict(vectors)
    return labels
