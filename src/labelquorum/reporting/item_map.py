"""A map on which similar items lie close together, and the places for its classes' names."""

import colorsys
from dataclasses import dataclass
from itertools import product
from unicodedata import east_asian_width

import numpy as np
import pandas as pd

from labelquorum.common.geometry import compress, sample_rows

MAPPED, PER_CLASS = 1000, 5  # items, at random; and the least of a class, where there is room
WIDTH, MARGIN = 960, 30
LONGEST_NAME = 28
GOLDEN = 0.618034  # steps of this share of a turn keep the hues apart
# Where a name is tried, from its class's centre: in half its width, and in lines.
PLACES = sorted(
    product((0, -1, 1, -2, 2), range(-6, 7)), key=lambda p: (2.5 * p[0]) ** 2 + p[1] ** 2
)


@dataclass(frozen=True)
class Region:
    """One class on the map."""

    label: int
    points: np.ndarray  # (n, 2)
    centre: np.ndarray  # (2,) the point that is nearest to its others
    name: str
    place: np.ndarray | None  # (2,) the middle of the name; None where there is no room


@dataclass(frozen=True)
class ItemMap:
    width: int
    height: int
    font_size: int
    regions: list[Region]

    @classmethod
    def of(cls, points: pd.DataFrame, names: list[str]) -> ItemMap:
        """Scale the result of `lay_out` to a page, and name the largest classes first."""
        height, font_size = (520, 14) if len(names) <= 20 else (680, 12)
        if len(names) > 60:
            height, font_size = 960, 10
        size, spots = np.array([WIDTH, height]), points[["x", "y"]].to_numpy()
        spans = np.maximum(np.ptp(spots, axis=0), 1e-9)
        spots = MARGIN + (spots - spots.min(0)) / spans * (size - 2 * MARGIN)
        taken, regions = np.zeros((0, 2, 2)), []  # each name's middle, and half its extent
        for label in points["label"].value_counts().index:
            own, name = spots[points["label"] == label], names[label]
            centre = own[np.linalg.norm(own[:, None] - own, axis=2).sum(1).argmin()]
            name = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
            letters = sum(1.0 if east_asian_width(char) in "WF" else 0.6 for char in name)
            half = font_size * np.array([letters + 0.5, 1.25]) / 2
            tried = (centre + np.array(PLACES) * half * [1, 2]).clip(half, size - half)
            apart = np.abs(tried[:, None] - taken[:, 0]) >= half + taken[:, 1] - 0.01
            place = next(iter(tried[apart.any(2).all(1)]), None)
            if place is not None:
                taken = np.concatenate([taken, [[place, half]]])
            regions.append(Region(label, own, centre, name, place))
        return cls(WIDTH, height, font_size, regions)


def lay_out(features: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Return `x`, `y` and `label` of a sample with every class in it, by t-SNE."""
    from sklearn.manifold import TSNE

    shuffled = pd.Series(labels).sample(frac=1, random_state=0)
    per_class = np.clip(MAPPED // shuffled.nunique(), 1, PER_CLASS)
    rows = sample_rows(len(labels), MAPPED)
    lacking = per_class - np.bincount(labels[rows], minlength=labels.max() + 1)
    is_added = shuffled.groupby(shuffled).cumcount() < lacking[shuffled]
    rows = np.union1d(rows, shuffled.index[is_added])
    points = compress(features[rows], 30)
    if points.shape[1] > 2 and len(rows) > 20 and points.any():
        layout = TSNE(perplexity=min(30, len(rows) / 4), max_iter=400, angle=0.8, random_state=0)
        points = layout.fit_transform(points)
    x, y = np.pad(points, ((0, 0), (0, 1)))[:, :2].T
    return pd.DataFrame({"x": x, "y": y, "label": labels[rows]})


def colour_of(label: int) -> str:
    lightness = (0.42, 0.55, 0.34)[label % 3]
    channels = colorsys.hls_to_rgb((0.58 + GOLDEN * label) % 1, lightness, 0.68)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
