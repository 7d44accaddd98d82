"""The fitted graph, which new nodes join."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.data.items import Items, as_edges
from labelquorum.encoders.featurizer import Featurizer
from labelquorum.errors import refuse


@dataclass(frozen=True)
class FittedGraph:
    ids: list[str]  # as `as_text` writes them
    own: np.ndarray  # (N, D) each node's features, before its neighbours' are added
    edges: sp.csr_array
    has_attributes: bool

    def features(
        self, featurizer: Featurizer, items: Items, ids: pd.Series, links: np.ndarray, device: str
    ) -> np.ndarray:
        """Return the features of a batch of nodes, with (E, 2) `links` between ids of either graph.

        A node with a fitted node's id and attributes is that node, and keeps its edges. With other
        attributes it is a new one: row numbers, for one, are ids in every batch.
        """
        n_fitted, n_new = len(self.ids), len(ids)
        fitted = pd.Index(self.ids)
        place, ends = fitted.get_indexer(ids), pd.Index(ids).get_indexer(links.ravel())
        outside = fitted.get_indexer(links.ravel()[ends < 0])
        strangers = np.unique(links.ravel()[ends < 0][outside < 0])
        refuse(strangers, "edges", "ids are neither in the batch nor in the fitted graph")

        if self.has_attributes:
            own = featurizer.own(items, device)
            change = np.linalg.norm(own - self.own[place], axis=1)
            place[change > 0.02 * np.linalg.norm(own, axis=1) + 1e-6] = -1
        new = place < 0
        place[new] = n_fitted + np.arange(new.sum())
        pairs = place[ends.clip(0)] if n_new else ends
        pairs[ends < 0] = outside
        known = np.transpose(self.edges.nonzero())
        edges = as_edges(np.vstack([known, pairs.reshape(-1, 2)]), n_fitted + int(new.sum()))
        if not self.has_attributes:
            neighbours = replace(items, vectors=edges[place][:, :n_fitted])
            own = featurizer.own(neighbours, device)
        everyone = np.vstack([self.own, own[new]])
        return featurizer.gain * featurizer.with_neighbours(everyone, edges)[place]
