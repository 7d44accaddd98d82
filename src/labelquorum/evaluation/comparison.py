"""Trains several methods on the same features and votes, and scores each against the truth."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.common.progress import track
from labelquorum.data.votes import Votes
from labelquorum.errors import InputError
from labelquorum.evaluation.metrics import score
from labelquorum.stages import Fit


def compare_methods(fit: Fit, truth: np.ndarray) -> Iterator[dict[str, Any]]:
    """Yield a row for each of the parameters' `methods` and `seeds`.

    The scores are those of a run with that method: on the held-out items, if any has a truth. A
    method that cannot take these votes gets a `failure` in their place.
    """
    given = fit.parameters
    scored = fit["items"].held_out & (truth >= 0)
    if not scored.any():
        scored = truth >= 0

    @cache
    def corrected_votes(seed: int, enabled: bool) -> Votes:
        changes = {"seed": seed, "idnc": replace(given.idnc, enabled=enabled)}
        return fit.variant(given.model_copy(update=changes))["corrected_votes"]

    seeds = range(given.seed, given.seed + given.seeds)
    for seed, name in track([*product(seeds, given.methods)], "comparing"):
        method, _, variant = name.partition(":")
        with_idnc = variant == "idnc" or (method == "quorum" and variant != "no_idnc")
        ccnc = replace(given.ccnc, enabled=variant != "no_ccnc")
        parameters = given.model_copy(update={"seed": seed, "method": method, "ccnc": ccnc})
        trial = fit.variant(parameters, corrected_votes=corrected_votes(seed, with_idnc))
        start = time.perf_counter()
        try:
            labels = trial["verdict"].probabilities.argmax(1)
        except InputError as error:
            yield {"method": name, "seed": seed, "failure": str(error)}
            continue
        scores = score(labels[scored], truth[scored], fit["opinions"].named)
        yield {"method": name, "seed": seed, **scores, "seconds": time.perf_counter() - start}


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each method's mean and spread in percent, the most accurate first."""
    scores = 100 * rows.reindex(columns=["accuracy", "nmi", "macro_f1"]).groupby(
        rows["method"], sort=False
    ).agg(["mean", "std"])
    scores = scores.sort_values(("accuracy", "mean"), ascending=False)
    return pd.DataFrame(
        {
            measure: [
                f"{mean:.1f} ± {spread:.1f}".removesuffix(" ± nan").removesuffix("nan")
                for mean, spread in scores[measure].to_numpy()
            ]
            for measure in ("accuracy", "nmi", "macro_f1")
        },
        scores.index,
    )
