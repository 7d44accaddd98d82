"""Signs that an item fits no class: it is far from other items, its class, the names or gold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelquorum.common.geometry import one_hot, shares, unit
from labelquorum.uncertainty.neighbours import nearest_others

Signs = dict[str, np.ndarray]  # (N,) by name; the higher, the further out

NEIGHBOURS, CENTRE, NAMES, GOLD = "neighbours", "centre", "names", "gold"
FINEST = 0.02  # of a class's squared radius: squared distances under it are all alike


@dataclass(frozen=True)
class Novelty:
    """A sample of the fitted items, against which any item is measured."""

    points: np.ndarray  # (n, D)
    labels: np.ndarray  # (n,) the likeliest class of each, `other` aside
    on_sphere: bool  # whether the points are embeddings of unit length
    names: np.ndarray | None = None  # (C, D) the points of the class descriptions
    gold: np.ndarray | None = None  # the rows of the points whose gold is in a class

    def signs(self, points: np.ndarray, labels: np.ndarray) -> Signs:
        """Measure items that have these (N,) likeliest classes. A fitted item passes over itself.

        On the sphere, a sign is a squared distance from 0 to 4. Elsewhere distances have no bound
        and a long tail, so it is the logarithm of one, in units of the classes' squared radius.
        An item's distance to the names or the gold is the mean of its own and its neighbours'.
        """
        distances, nearest, itself = nearest_others(points, self.points)
        signs = {NEIGHBOURS: distances.mean(1)}
        if self.names is not None:
            own = 2 - 2 * (points @ self.names.T).max(1)
            signs[NAMES] = (own + self._from_names[nearest].mean(1)) / 2
        if self.gold is not None:
            own = nearest_others(points, self.points[self.gold], 1)[0][:, 0]
            first, second, closest = (part[nearest] for part in self._from_gold)
            around = np.where(closest == itself[:, None], second, first)
            signs[GOLD] = (own + around.mean(1)) / 2
        if self.on_sphere:
            return signs | {CENTRE: self._from_centre(points, labels, itself)}
        return {name: np.log(sign / self._squared_radius + FINEST) for name, sign in signs.items()}

    def _from_centre(
        self, points: np.ndarray, labels: np.ndarray, itself: np.ndarray
    ) -> np.ndarray:
        """Return the squared distance to the direction of the class's other members."""
        sums = one_hot(self.labels, max(self.labels.max(), labels.max()) + 1).T @ self.points
        is_member = (itself >= 0) & (self.labels[itself] == labels)
        rest = sums[labels] - is_member[:, None] * points
        has_members = np.linalg.norm(rest, axis=1) > 0.5
        return 2 - 2 * np.einsum("ij,ij->i", points, unit(rest)) * has_members

    @cached_property
    def _from_names(self) -> np.ndarray:
        assert self.names is not None
        return 2 - 2 * (self.points @ self.names.T).max(1)

    @cached_property
    def _from_gold(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's squared distances to the two nearest gold points, and the first's row."""
        assert self.gold is not None
        distances, nearest, _ = nearest_others(self.points, self.points[self.gold], 2)
        return distances[:, 0], distances[:, -1], self.gold[nearest[:, 0]]

    @cached_property
    def _squared_radius(self) -> float:
        """The median squared distance of a point from the centre of its class."""
        centres = shares(one_hot(self.labels, self.labels.max() + 1).T) @ self.points
        squares = np.square(self.points - centres[self.labels]).sum(1)
        return float(np.median(squares)) + FINEST * float(self.points.var(0).sum()) + 1e-12
