"""The report's pictures, as data URIs."""

import base64
import io

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from labelquorum.data.images import open_image
from labelquorum.data.items import Image
from labelquorum.geometry import compress, sample_rows

MAPPED = 1000
PALETTE = [
    to_hex(colour) for start in (0, 1) for colour in colormaps["tab20"](np.arange(start, 20, 2))
]


def colour_of(label: int) -> str:
    return PALETTE[label % len(PALETTE)]


def item_map(features: np.ndarray, labels: np.ndarray) -> str:
    """t-SNE of a sample, coloured by label. Each class's number stands at its middle."""
    rows = sample_rows(len(features), MAPPED)
    points, labels = compress(features[rows], 30), labels[rows]
    if points.shape[1] > 2 and len(rows) > 20 and points.any():
        points = TSNE(
            perplexity=min(30, len(rows) / 4), max_iter=400, random_state=0
        ).fit_transform(points)
    points = np.pad(points, ((0, 0), (0, 1)))[:, :2]
    figure = Figure((8, 4.6))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.scatter(
        points[:, 0], points[:, 1], s=12, c=list(map(colour_of, labels)), linewidths=0, alpha=0.8
    )
    for label in np.unique(labels)[:40]:
        box = {
            "boxstyle": "round",
            "facecolor": "white",
            "edgecolor": colour_of(label),
            "alpha": 0.9,
        }
        x, y = np.median(points[labels == label], 0)
        axes.text(
            x,
            y,
            str(label),
            ha="center",
            va="center",
            bbox=box,
        )
    axes.set_axis_off()
    return _png(figure)


def loss_curves(curves: dict[str, pd.DataFrame]) -> str:
    figure = Figure((8, 2.6), layout="constrained")
    for axes, (stage, table) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        for name, curve in table.groupby("name", sort=False):
            axes.plot(curve["step"], curve["value"], label=str(name).replace("_", "-"))
        axes.set(title=stage, xlabel="step")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(fontsize=8, frameon=False)
    return _png(figure)


def thumbnail(image: Image) -> str:
    picture, buffer = open_image(image, 56), io.BytesIO()
    picture.thumbnail((56, 56))
    picture.save(buffer, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _png(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
