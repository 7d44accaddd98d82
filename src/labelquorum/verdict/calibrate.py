"""Calibrates a run. Fitted items and new ones are not exchangeable, as the classifier has seen the
votes of the first, so each kind has a calibration of its own."""

from dataclasses import replace

import numpy as np

from labelquorum.common.geometry import one_hot
from labelquorum.data.opinions import Opinions
from labelquorum.uncertainty.conformal import Calibration
from labelquorum.uncertainty.prediction import Prediction

ENOUGH_HELD_OUT = 100  # labels that calibrate new items without the help of fitted ones


def calibrating(opinions: Opinions, held_out: np.ndarray) -> np.ndarray:
    """Return the fitted items whose gold or candidates calibrate, or that a reviewer skipped."""
    marked = opinions.calibration >= 0
    marked[opinions.skipped] = True
    if opinions.calibration_candidates:
        marked[opinions.calibration_candidates.item] = True
    return np.flatnonzero(marked & ~held_out)


def calibrations(
    probabilities: np.ndarray, as_new: np.ndarray, opinions: Opinions, held_out: np.ndarray
) -> tuple[Calibration | None, Calibration | None]:
    """Return the calibrations for fitted and for new items.

    `probabilities` are the run's final (N, C), and `as_new` those that new items would get.
    """
    gold, aside = opinions.calibration, opinions.calibration_candidates
    if (gold >= 0).any():
        drawn = gold >= 0
        drawn[opinions.skipped] = True
        new = Calibration.of_sample(probabilities, gold, drawn & held_out)
        if not (gold[~held_out] >= 0).any():
            return replace(new, exact=False), new
        if len(new.label) < ENOUGH_HELD_OUT:
            new = replace(Calibration.of_sample(as_new, gold, drawn), exact=False)
        return Calibration.of_sample(probabilities, gold, drawn & ~held_out), new
    if aside:
        members, exact = aside.labels().support().numpy(), bool(held_out[aside.item].all())
        new = Calibration.of(as_new[aside.item], members, exact)
        return replace(new, exact=False), new
    return None, None


def predict_run(
    probabilities: np.ndarray,
    opinions: Opinions,
    held_out: np.ndarray,
    fitted: Calibration | None,
    new: Calibration | None,
    coverage: float,
    per_class: bool,
) -> Prediction:
    """Predict each item by its kind's calibration. Gold that trained and candidates are taken as
    true."""
    prediction = Prediction.of(probabilities, fitted, coverage, per_class)
    if prediction.sets is None:
        return prediction
    held = Prediction.of(probabilities[held_out], new, coverage, per_class)
    prediction.sets[held_out], prediction.confidence[held_out] = held.sets, held.confidence
    for candidates in opinions.fitted_candidates(held_out):
        possible = candidates.labels().support().numpy()
        # Gold saw scores that the candidates had shaped. Other candidate sets did not.
        if fitted and fitted.has_gold:
            possible &= prediction.sets[candidates.item]
        prediction.sets[candidates.item] = possible
    golden = opinions.gold >= 0
    prediction.sets[golden] = one_hot(opinions.gold[golden], probabilities.shape[1])
    prediction.confidence[golden] = 1
    return prediction


def with_answers(prediction: Prediction, opinions: Opinions) -> Prediction:
    """Return the prediction to deliver, in which the gold that calibrates is taken as true too.

    Only the `prediction` without those answers can be scored by them.
    """
    rows = np.flatnonzero(opinions.calibration >= 0)
    if not len(rows):
        return prediction
    marks = one_hot(opinions.calibration[rows], prediction.probabilities.shape[1])
    changes = {}
    for name, value in {"probabilities": marks, "sets": marks, "confidence": 1}.items():
        if getattr(prediction, name) is not None:
            changes[name] = getattr(prediction, name).copy()
            changes[name][rows] = value
    return replace(prediction, **changes)
