"""Scores a run's own items as if they were new, so that gold can calibrate for later batches."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Quorum, Votes
from labelquorum.model import Model
from labelquorum.uncertainty.conformal import Calibration
from labelquorum.verdict.calibrate import calibrating, calibrations
from labelquorum.verdict.verdict import Verdict


@dataclass(frozen=True)
class Rehearsal:
    model: Model
    items: Items
    features: np.ndarray
    votes: Votes  # on all items, of the rules and the sources that can vote on new ones
    out_of_sample: Callable[[Votes, np.ndarray], np.ndarray]  # scores fitted rows, given votes

    @classmethod
    def of(
        cls,
        model: Model,
        items: Items,
        features: np.ndarray,
        opinions: Opinions,
        quorum: Quorum,
        out_of_sample: Callable[[Votes, np.ndarray], np.ndarray],
    ) -> Rehearsal:
        rules = opinions.votes.from_sources(sorted(rule.name for rule in opinions.rules))
        votes = rules.join(quorum.as_new) if quorum.as_new else rules
        return cls(model, items, features, votes, out_of_sample)

    def probabilities(self, rows: np.ndarray, silent: Iterable[str] = ()) -> np.ndarray:
        """Return the (n, C) probabilities of `rows`, without the votes of the `silent` sources."""
        votes, is_held_out = self.votes.without(silent), self.items.held_out[rows]
        found = np.empty((len(rows), votes.n_classes), np.float32)
        held_out, fitted = rows[is_held_out], rows[~is_held_out]
        inputs = self.features[held_out], self.items.take(held_out), votes.of_items(held_out)
        found[is_held_out] = self.model.from_features(*inputs)
        if len(fitted):
            found[~is_held_out] = self.out_of_sample(votes, fitted)
        return found

    def in_batches(self, opinions: Opinions) -> list[np.ndarray]:
        """Score all items that calibrate as a batch is scored: with no source named, and with the
        functions. Return nothing if a batch gets every vote that held-out items get."""
        voters, rows = self.model.voters, _all_calibrating(opinions)
        if not voters.on_request:
            return []
        return [self.probabilities(rows, names) for names in (voters.on_request, voters.questions)]


def calibrated(
    model: Model,
    new: Calibration | None,
    verdict: Verdict,
    opinions: Opinions,
    held_out: np.ndarray,
) -> Model:
    """Return the model with its calibrations for a batch. `new` is that of the held-out items."""
    if not verdict.in_batches:
        return replace(model, calibration=new)

    def calibration(scores: np.ndarray) -> Calibration | None:
        probabilities = verdict.probabilities.copy()
        probabilities[_all_calibrating(opinions)] = scores
        return calibrations(probabilities, probabilities, opinions, held_out)[1]

    alone, with_functions = map(calibration, verdict.in_batches)
    return replace(model, calibration=alone, calibration_with_functions=with_functions)


def _all_calibrating(opinions: Opinions) -> np.ndarray:
    return calibrating(opinions, held_out=np.zeros(len(opinions.gold), bool))
