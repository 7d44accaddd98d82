"""Measures how far sources err together, so that what they share counts once."""

import numpy as np

from labelquorum.common.geometry import sample_rows, shares
from labelquorum.data.votes import Votes

MAX_SOURCES = 200  # the busiest are compared, as only they can outvote the rest
MAX_ITEMS, MAX_CELLS = 3000, 4_000_000  # that are looked at; cells are items x classes x sources
USUAL = 0.4  # the correlation of errors that hard items alone can cause
CHANCE = 4.0  # standard errors


class Dependence:
    """The votes of the busiest sources, on a sample of the items."""

    def __init__(self, votes: Votes) -> None:
        self.n_sources = votes.n_sources
        self.sources = np.sort(np.argsort(-votes.counts, kind="stable")[:MAX_SOURCES])
        limit = MAX_CELLS // (votes.n_classes * len(self.sources))
        self.rows = sample_rows(votes.n_items, int(np.clip(limit, 100, MAX_ITEMS)))
        sample = votes.of_items(self.rows)
        sample = sample.where(np.isin(sample.source, self.sources))
        places = np.searchsorted(self.sources, sample.source), sample.item
        self.cast = np.zeros((len(self.sources), len(self.rows), votes.n_classes), np.float32)
        self.cast[places] = sample.probabilities
        self.voted = self.cast.sum(2)
        self.rules = votes.one_sided[self.sources]
        self.both = self.voted @ self.voted.T
        self.overlap = self.both / np.maximum(self.both.diagonal(), 1)[:, None]
        average = shares(self.cast.sum(1, keepdims=True))
        average[self.rules] = 1 / votes.n_classes
        self.agreement = self._correlation(average)
        self.follows = self._follows()

    def _correlation(self, expected: np.ndarray) -> np.ndarray:
        """Return the (M, M) correlation of the votes less `expected`, where both sources vote."""
        residuals = (self.cast - expected) * self.voted[..., None]
        squares = np.square(residuals).sum(2) @ self.voted.T
        flat = residuals.reshape(len(residuals), -1)
        return flat @ flat.T / (np.sqrt(squares * squares.T) + 1e-12)

    def _follows(self) -> np.ndarray:
        """Return (M, M) whether the second source's vote explains all that the first agrees with.

        That holds for a noisy copy and its original, but also for any source beside a perfect one.
        """
        counted = np.where(self.rules[:, None] | self.rules, 0, self.both)
        np.fill_diagonal(counted, 0)
        left = np.sqrt(1 - np.square(self.agreement).clip(max=0.99))
        news = np.empty_like(counted)  # the strongest partial correlation, in standard errors
        for given, row in enumerate(self.agreement):
            partial = (self.agreement - np.outer(row, row)) / np.outer(left[given], left[given])
            news[:, given] = np.abs(partial * np.sqrt(counted)).max(1)
        return (news < CHANCE) & (news.T > 2 * CHANCE) & (counted > 0)

    def independence(
        self, matrices: np.ndarray | None = None, belief: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the (M,) share of each source's vote that is its own: 1 / n for n exact copies.

        An error is a vote less what the source's confusion matrix expects of it, under the (N, C)
        `belief`. Until there is a belief, all that two sources agree on is under suspicion.
        """
        correlation = self.agreement
        if matrices is not None and belief is not None:
            expected = belief[self.rows].astype(np.float32) @ matrices[self.sources].swapaxes(1, 2)
            correlation = self._correlation(expected)
        shared = ((correlation - USUAL) / (1 - USUAL)).clip(0, 1)
        repeated = shared * self.overlap * self.both / (self.both + 2)
        # A rule always casts the same vote, so a copy of it must also fire on the same items.
        with_rule = self.rules[:, None] | self.rules
        repeated[with_rule] *= np.square(self.overlap * self.overlap.T)[with_rule]
        # A source that follows another into its errors adds nothing where that one votes.
        own = 1 - (self.overlap * (self.follows & (correlation > USUAL / 2))).max(1)
        repeated *= own
        np.fill_diagonal(repeated, 1)
        independence = np.ones(self.n_sources)
        independence[self.sources] = (own / repeated.sum(1)).clip(0.01)
        return independence
