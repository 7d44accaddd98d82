"""Finds sources that add nothing to another one, so that copies cannot outvote a better source.

If b is a copy of a with random changes, then once a's vote is known, b says nothing more about any
third source. So b is dropped when its partial correlation with every other source, given a, is no
more than chance, while a's, given b, is far from it. A source that votes at random passes the same
test.
"""

import numpy as np
import scipy.sparse as sp

from labelquorum.common.geometry import sample_rows
from labelquorum.data.votes import Votes

MAX_SOURCES = 64  # the test is cubic in them
CHANCE, CLEAR = 4.0, 8.0  # in standard errors


def find_copies(votes: Votes) -> dict[str, str]:
    """Each redundant source, and the one that stands for it, among those that never abstain."""
    votes = votes.of_items(votes.voted[sample_rows(len(votes.voted), 20_000)])
    votes = votes.without(np.array(votes.names)[votes.counts < votes.n_items])
    n, n_sources, n_classes = votes.n_items, votes.n_sources, votes.n_classes
    if not 2 < n_sources <= MAX_SOURCES or n < 20 * n_classes:
        return {}
    columns = votes.source * n_classes + votes.labels
    marks = sp.csr_array((np.ones(len(columns)), (votes.item, columns)), (n, n_sources * n_classes))
    labels = votes.labels.reshape(n, n_sources)
    # news[a, b, c]: the evidence that b agrees with c beyond what a explains.
    news = np.stack([_partial_agreement(labels, marks, a, n_classes) for a in range(n_sources)])

    copies: dict[int, int] = {}
    most = news.max(2)
    for b in np.argsort(most.sum(0), kind="stable"):  # the least informative first
        others = [a for a in range(n_sources) if a != b and a not in copies]
        for a in sorted(others, key=lambda a: (most[a, b], -most[:, a].sum())):
            same = (labels[:, a] == labels[:, b]).all()
            if same or (most[a, b] < CHANCE and most[b, a] > CLEAR):
                copies = {k: a if v == b else v for k, v in copies.items()} | {b: a}
                break
    return {votes.names[b]: votes.names[a] for b, a in copies.items()}


def _partial_agreement(
    labels: np.ndarray, marks: sp.csr_array, given: int, n_classes: int
) -> np.ndarray:
    """(M, M) z-scores: two sources' agreement, against shuffling within each vote of `given`."""
    n_sources = labels.shape[1]
    excess, variance = np.zeros((n_sources, n_sources)), np.ones((n_sources, n_sources))
    for label in np.unique(labels[:, given]):
        rows = np.flatnonzero(labels[:, given] == label)
        p = marks[rows].mean(0).reshape(n_sources, n_classes)
        chance, skew = p @ p.T, p**2 @ p.T
        excess += np.stack(
            [(labels[rows] == labels[rows, b, None]).sum(0) for b in range(n_sources)]
        )
        excess -= len(rows) * chance
        variance += len(rows) * (chance + chance**2 - skew - skew.T)
    scores = excess / np.sqrt(variance)
    np.fill_diagonal(scores, 0)
    return scores
