"""A forest of decision trees on the columns of a table, stored as plain arrays."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from labelquorum.common.geometry import shares

BLOCK = 512  # rows that descend together, which stay in the cache


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, in one numbering. A leaf is both of its own children."""

    view: str
    n_classes: int
    roots: np.ndarray  # (T,)
    column: np.ndarray  # (nodes,)
    threshold: np.ndarray  # (nodes,) a larger value goes to the second child
    children: np.ndarray  # (nodes, 2)
    label: np.ndarray  # (nodes,)

    @classmethod
    def fit(
        cls,
        trees: RandomForestClassifier | ExtraTreesClassifier,
        columns: np.ndarray,
        targets: np.ndarray,
    ) -> tuple[Forest, np.ndarray]:
        """Fit `trees` to the likeliest classes. Also return each example's out-of-bag scores."""
        trees.fit(columns, targets.argmax(1))
        parts = [estimator.tree_ for estimator in trees.estimators_]
        roots = np.cumsum([0] + [part.node_count for part in parts[:-1]])
        children = []
        for root, part in zip(roots, parts, strict=True):
            pairs = np.c_[part.children_left, part.children_right]
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        forest = cls(
            "columns",
            targets.shape[1],
            roots.astype(np.int32),
            np.concatenate([part.feature.clip(0) for part in parts], dtype=np.int32),
            np.concatenate([part.threshold for part in parts]),
            np.concatenate(children, dtype=np.int32),
            trees.classes_[np.concatenate([part.value[:, 0].argmax(1) for part in parts])],
        )
        out_of_bag = np.ones((len(columns), len(roots)), bool)
        for tree, drawn in enumerate(trees.estimators_samples_):
            out_of_bag[drawn, tree] = False
        return forest, forest._tally(columns, out_of_bag)

    def scores(self, columns: np.ndarray) -> np.ndarray:
        """Return the (N, C) share of the trees that vote for each class."""
        blocks = np.array_split(columns, len(columns) // BLOCK + 1)
        return np.concatenate([self._tally(block) for block in blocks])

    def _tally(self, columns: np.ndarray, counted: np.ndarray | None = None) -> np.ndarray:
        n_rows, values = len(columns), np.ascontiguousarray(columns).ravel()
        rows = np.repeat(np.arange(n_rows), len(self.roots))
        nodes, starts = np.tile(self.roots, n_rows), rows * columns.shape[1]
        moving = np.arange(len(nodes))
        while len(moving):
            here = nodes[moving]
            is_larger = values[starts[moving] + self.column[here]] > self.threshold[here]
            nodes[moving] = below = self.children.ravel()[2 * here + is_larger]
            moving = moving[below != here]
        weights = None if counted is None else counted.ravel()
        cells = rows * self.n_classes + self.label[nodes]
        tally = np.bincount(cells, weights, n_rows * self.n_classes)
        return shares(tally.reshape(n_rows, self.n_classes).astype(np.float32))
