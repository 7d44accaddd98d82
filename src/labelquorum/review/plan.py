"""Shares a review between random rows, which calibrate, and picked rows, which train."""

import numpy as np

from labelquorum.data.opinions import Opinions
from labelquorum.uncertainty.acceptance import gold_needed

USUAL_ROWS = 200  # of each kind, where the user sets no size
MAX_DRAWN = 0.25  # of the unanswered items
# The share of a review that is random: while too few rows are checked, once enough are, and when
# only the lack of them keeps labels from being accepted.
MEASURING, MEASURED, VOUCHING = 0.2, 0.1, 0.5
AMPLE = 6  # times the least gold that a guarantee takes; more accepts few more labels


def share_out(
    size: int | None, opinions: Opinions, confidence: np.ndarray, accept: float | None
) -> tuple[int, int]:
    """Return how many rows to pick and how many to draw, given the `confidence` that the
    model itself has in each item that may be asked about."""
    checked, most = int((opinions.calibration >= 0).sum()), int(MAX_DRAWN * len(confidence))
    if size is None:
        return USUAL_ROWS, int(np.clip(USUAL_ROWS - checked, 0, most))
    share = MEASURING if checked < USUAL_ROWS else MEASURED
    if accept and checked < AMPLE * gold_needed(accept) and _is_within_reach(confidence, accept):
        share = VOUCHING
    drawn = min(round(share * size), max(most, size - len(confidence)), len(confidence))
    return size - drawn, drawn


def _is_within_reach(confidence: np.ndarray, level: float) -> bool:
    """Tell whether the surer half of the labels seems to pass `level` with room to spare."""
    surer = np.sort(confidence)[len(confidence) // 2 :]
    return bool(len(surer)) and 1 - surer.mean() < (1 - level) / 2
