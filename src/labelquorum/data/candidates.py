"""Labels that say "one of these", perhaps with degrees, ranks or bounds."""

from dataclasses import dataclass

import numpy as np
import torch

from labelquorum.uncertainty.credal import Credal, Intervals, PBox, Possibility, Ranking


@dataclass(frozen=True)
class Form:
    credal: type[Credal]
    columns: dict[str, tuple[float, float]]  # the values of an empty cell and of an unlisted class
    rule: str


FORMS = {
    "intervals": Form(
        Intervals,
        {"lower": (0, 0), "upper": (1, 0)},
        "Need 0 <= lower <= upper <= 1, with an item's lower bounds adding up to at most 1 and its "
        "upper bounds to at least 1.",
    ),
    "possibility": Form(
        Possibility, {"possibility": (1, 0)}, "Degrees run from 0 to 1, and an item's highest is 1."
    ),
    "ranking": Form(Ranking, {"rank": (1e38, np.inf)}, "Ranks are finite."),
    "p-box": Form(
        PBox,
        {"cumulative_lower": (0, 0), "cumulative_upper": (1, 1)},
        "Need bounds from 0 to 1 that leave room for a running sum, in the classes' order, to 1.",
    ),
}
COLUMNS = [column for form in FORMS.values() for column in form.columns]


@dataclass(frozen=True)
class Candidates:
    form: str
    item: np.ndarray  # (K,) rising
    bounds: np.ndarray  # (the form's columns, K, C) float32

    def labels(self, rows: np.ndarray | slice = slice(None), device: str = "cpu") -> Credal:
        return FORMS[self.form].credal(*torch.from_numpy(self.bounds[:, rows]).to(device))

    def where(self, kept: np.ndarray) -> "Candidates | None":
        return Candidates(self.form, self.item[kept], self.bounds[:, kept]) if kept.any() else None

    def restrict(self, probabilities: np.ndarray) -> np.ndarray:
        """Move each item's row of (N, C) probabilities to the nearest that its candidates allow."""
        restricted = probabilities.copy()
        restricted[self.item] = self.labels().project(torch.from_numpy(restricted[self.item]))
        return restricted
