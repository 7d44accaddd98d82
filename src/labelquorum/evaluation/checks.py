"""The labels that something has checked. A report takes every accuracy from the same ones."""

from dataclasses import dataclass

import numpy as np

from labelquorum.data.opinions import Opinions
from labelquorum.evaluation.metrics import as_labels


@dataclass(frozen=True)
class Checks:
    rows: np.ndarray  # (n,)
    labels: np.ndarray  # (n,) the class that each got
    answers: np.ndarray  # (n,) its right class; C or more for one that the run does not have
    by_truth: bool  # or else by the gold that calibrates

    @classmethod
    def of(
        cls, labels: np.ndarray, opinions: Opinions, truth: np.ndarray, held_out: np.ndarray
    ) -> Checks:
        """Check the model's (N,) `labels` on the rows of the accuracy that a summary leads with.

        Those are the fitted items with a truth, with their answers in place. Without any, they are
        the held-out ones, and then the gold that calibrates.
        """
        delivered = np.where(opinions.answers >= 0, opinions.answers, labels)
        for kind, given in ((~held_out, delivered), (held_out, labels)):
            rows = np.flatnonzero(kind & (truth >= 0))
            if len(rows):
                answers = as_labels(truth[rows], given[rows], opinions.named)
                return cls(rows, given[rows], answers, by_truth=True)
        rows = np.flatnonzero(opinions.calibration >= 0)
        return cls(rows, labels[rows], opinions.calibration[rows], by_truth=False)

    @property
    def right(self) -> np.ndarray:
        return self.labels == self.answers
