"""Asks whether the default beats simpler methods on this data, after the first three stages."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node

from labelquorum.data.items import Attributes
from labelquorum.data.opinions import Opinions
from labelquorum.errors import InputError
from labelquorum.evaluation.comparison import compare_methods
from labelquorum.parameters import Parameters
from labelquorum.pipelines import INPUT_OPTIONS, evaluate, wired
from labelquorum.stages import SHARED, Fit


def demand_truth(**inputs: Any) -> pd.DataFrame:
    truth = evaluate.check_truth(**inputs)
    if (truth["truth"] < 0).all():
        raise InputError(
            "comparing needs a truth to score by: label a random sample, and set truth"
        )
    return truth


def compare(
    items: pd.DataFrame,
    attributes: Attributes,
    opinions: Opinions,
    answers: pd.DataFrame,
    **inputs: Any,
) -> pd.DataFrame:
    shared = {name: inputs.pop(name) for name in SHARED}
    fit = Fit(Parameters(**inputs), attributes.with_table(items), opinions, **shared)
    return pd.DataFrame(compare_methods(fit, answers["truth"].to_numpy()))


INPUTS = wired(
    [*evaluate.READ, "answers", *SHARED],
    ["methods", "seed", "seeds", "idnc", "ccnc", "device"],
)
NODES = [
    Node(demand_truth, wired(evaluate.GIVEN, INPUT_OPTIONS), "answers", name="demand_truth"),
    Node(compare, INPUTS, "comparison", name="compare"),
]
