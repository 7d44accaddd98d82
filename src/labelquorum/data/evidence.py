"""The labels of every kind that a classifier learns from."""

from dataclasses import dataclass

import numpy as np

from labelquorum.common.geometry import one_hot, shares
from labelquorum.data.candidates import Candidates
from labelquorum.data.votes import Votes


@dataclass(frozen=True)
class Evidence:
    votes: Votes
    gold: np.ndarray  # (N,) with -1 for none
    fitted: np.ndarray  # (N,) bool
    candidates: Candidates | None = None
    independence: np.ndarray | None = None  # (M,) the share of a vote that no other one repeats

    @classmethod
    def of(cls, votes: Votes) -> "Evidence":
        return cls(votes, np.full(votes.n_items, -1), np.ones(votes.n_items, bool))

    def without(self, items: np.ndarray) -> "Evidence":
        """Return the evidence as if those items were held out."""
        fitted = self.fitted.copy()
        fitted[items] = False
        candidates = self.candidates and self.candidates.where(fitted[self.candidates.item])
        votes = self.votes.where(fitted[self.votes.item])
        return Evidence(
            votes, np.where(fitted, self.gold, -1), fitted, candidates, self.independence
        )

    def tally(self) -> np.ndarray:
        """Return (N, C) shares of what is said of each item, with a row of zeros if nothing."""
        tally = shares(self.votes.tally())
        if self.candidates:
            tally[self.candidates.item] = self.candidates.labels().centre()
        golden = self.gold >= 0
        tally[golden] = one_hot(self.gold[golden], self.votes.n_classes)
        return tally
