"""The report's pictures, as PNG. No text of the user's is drawn: the page sets that."""

import io
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.evaluation.metrics import reliability

BLUE = "#1f77b4"


def calibration(confidence: np.ndarray, checked: np.ndarray, right: np.ndarray) -> bytes:
    """Plot all items' confidence, and for the `checked` ones how often each level is `right`."""
    figure, (spread, *more) = _panels(1 + bool(len(checked)), height=2.8)
    spread.hist(confidence, np.linspace(0, 1.000001, 21), color=BLUE)
    spread.set(xlabel="confidence", ylabel="items")
    for axes in more:
        bins = reliability(confidence[checked], right)
        sizes = 10 + 200 * bins["items"] / bins["items"].max()
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1, zorder=0)
        axes.scatter(bins.confidence, bins.accuracy, sizes, BLUE, clip_on=False)
        axes.set(xlabel="confidence", ylabel="share that is right", xlim=(0, 1), ylim=(0, 1))
    return _png(figure)


def loss_curves(curves: dict[str, pd.DataFrame]) -> bytes:
    figure, panels = _panels(len(curves), height=2.6)
    for axes, (stage, table) in zip(panels, curves.items(), strict=True):
        for name, curve in table.groupby("name", sort=False):
            axes.plot(curve["step"], curve["value"], label=str(name).replace("_", "-"))
        axes.set(title=stage, xlabel="step")
        axes.legend(fontsize=8, frameon=False)
    return _png(figure)


def _panels(count: int, height: float) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure  # half a second, which a run that draws nothing is spared

    figure = Figure((8, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _png(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()
