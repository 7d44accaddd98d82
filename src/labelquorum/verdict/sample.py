"""The fitted items on which the voices learn and are weighed."""

from dataclasses import dataclass

import numpy as np

from labelquorum.common.geometry import sample_rows
from labelquorum.data.votes import Quorum, Votes
from labelquorum.verdict.views import Views
from labelquorum.verdict.voices import Scores, Training

MAX_ITEMS, MAX_GOLD = 20_000, 5000
MAX_CELLS = 2_000_000  # items x classes, which with many classes limits the items further


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray  # (n,) among all items
    views: Views
    classifier: np.ndarray  # (n, C) out-of-sample logits
    votes: Votes  # that train
    gold: np.ndarray  # (n,) with -1 for none
    inferred: Scores  # the probabilities of each inferred source
    likeness: np.ndarray | None  # (n, C) of each text to each class's description
    quorum: Quorum  # of all items
    seed: int
    is_asked_for: bool = False  # whether the gold answers reviews, right and wrong labels alike

    @classmethod
    def draw(
        cls,
        views: Views,
        classifier: np.ndarray,
        quorum: Quorum,
        gold: np.ndarray,
        likeness: np.ndarray | None,
        seed: int,
    ) -> Sample:
        """Draw gold first, then voted items, then others. The arguments describe all items."""
        size = int(np.clip(MAX_CELLS // classifier.shape[1], MAX_GOLD, MAX_ITEMS))
        eligible = ~views.items.held_out
        if quorum.inferred:
            eligible &= np.isin(np.arange(len(eligible)), quorum.votes.voted_by(quorum.inferred))
        voted = np.diff(quorum.trusted.starts) > 0
        chosen = np.zeros_like(eligible)
        for group, total in [(gold >= 0, MAX_GOLD), (voted, size // 2), (eligible, size)]:
            rows = np.flatnonzero(group & eligible & ~chosen)
            chosen[rows[sample_rows(len(rows), max(0, total - chosen.sum()), seed)]] = True
        rows = np.flatnonzero(chosen)
        all_votes = quorum.votes.of_items(rows)
        return cls(
            rows,
            views.take(rows),
            classifier[rows],
            quorum.trusted.of_items(rows),
            gold[rows],
            {name: all_votes.from_sources([name]).tally() for name in quorum.inferred},
            None if likeness is None else likeness[rows],
            quorum,
            seed,
        )

    def training(self) -> Training:
        return Training(self.views, self.quorum.votes.n_items, self.seed)
