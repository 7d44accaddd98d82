"""What a run's calibrating gold allows: which labels to accept, and each class's share.

Fitted and held-out items are treated apart, as the first have votes of their own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labelquorum.common.geometry import shares
from labelquorum.data.opinions import Opinions
from labelquorum.uncertainty.acceptance import acceptance, accepted_labels
from labelquorum.uncertainty.conformal import Calibration
from labelquorum.uncertainty.shares import class_totals
from labelquorum.verdict.calibrate import ENOUGH_HELD_OUT, calibrating, calibrations
from labelquorum.verdict.verdict import Verdict


@dataclass(frozen=True)
class Decisions:
    verdict: Verdict
    opinions: Opinions  # under the model's names for the classes
    held_out: np.ndarray

    @cached_property
    def as_new(self) -> np.ndarray:
        """The (N, C) probabilities, in which the items that calibrate are scored as new ones."""
        probabilities = self.verdict.probabilities.copy()
        probabilities[calibrating(self.opinions, self.held_out)] = self.verdict.as_new
        return probabilities

    @cached_property
    def calibrations(self) -> tuple[Calibration | None, Calibration | None]:
        """The calibrations for fitted and for new items."""
        return calibrations(self.verdict.probabilities, self.as_new, self.opinions, self.held_out)

    def accepted(self, level: float) -> np.ndarray:
        """Return an (N,) mask of the answers, and of the model's labels that reach `level`."""
        accepted = self.opinions.answers >= 0
        for kind, rows in self._unseen().items():
            accepted[rows] = self._accept(kind, rows, level)[1]
        return accepted

    def acceptance(self, level: float) -> dict[str, Any]:
        """Return the entry of `metrics.json` on what is accepted at `level`."""
        kinds = {kind: self._accept(kind, rows, level) for kind, rows in self._unseen().items()}
        return acceptance(level, int((self.opinions.answers >= 0).sum()), **kinds)

    def _unanswered(self) -> dict[str, np.ndarray]:
        is_open = self.opinions.answers < 0
        return {"fitted": is_open & ~self.held_out, "new": is_open & self.held_out}

    def _unseen(self) -> dict[str, np.ndarray]:
        """Leave out the items that a reviewer passed over, which no later sample can reach."""
        is_unseen = ~np.isin(np.arange(len(self.held_out)), self.opinions.passed_over)
        return {kind: rows & is_unseen for kind, rows in self._unanswered().items()}

    def _accept(
        self, kind: str, rows: np.ndarray, level: float
    ) -> tuple[Calibration | None, np.ndarray]:
        """Return the calibration that speaks for a kind of item, and which of `rows` it accepts."""
        fitted, new = self.calibrations
        if fitted and not fitted.exact:  # held-out gold cannot show what the votes do to a score
            fitted = None
        calibration, probabilities = fitted if kind == "fitted" else new, self.verdict.probabilities
        return calibration, accepted_labels(
            calibration, probabilities[rows], level, only_these=kind == "fitted"
        )

    def class_shares(self) -> dict[str, np.ndarray]:
        """Return each class's share of the items and its 95% interval, as columns.

        Without gold that calibrates, it is the share of the labels, and has no interval.
        """
        probabilities, gold = self.verdict.probabilities, self.opinions.calibration
        answers, (n_items, n_classes) = self.opinions.answers, probabilities.shape
        if (gold < 0).all():
            share = np.bincount(probabilities.argmax(1), minlength=n_classes) / n_items
            lower = upper = np.full(n_classes, np.nan)
            return {"share": share, "share_lower": lower, "share_upper": upper}

        drawn = gold >= 0
        drawn[self.opinions.skipped] = True
        totals = np.zeros((3, n_classes))
        for kind, rows in self._unanswered().items():
            own = drawn & (self.held_out == (kind == "new"))
            if (gold[own] >= 0).sum() >= (ENOUGH_HELD_OUT if kind == "new" else 1):
                totals += class_totals(probabilities[rows], probabilities[own], gold[own])
            else:
                totals += class_totals(probabilities[rows], self.as_new[drawn], gold[drawn])
        totals[0] = shares(totals[0]) * (answers < 0).sum()
        known = np.bincount(answers[answers >= 0], minlength=n_classes)
        share, lower, upper = (known + totals) / n_items
        return {
            "share": share,
            "share_lower": np.minimum(lower, share),
            "share_upper": np.maximum(upper, share),
        }
