"""What a source is given, and the views of it that several sources share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from labelquorum.common import geometry
from labelquorum.common.seeds import derive_seed, seeded
from labelquorum.data.items import Image

NEIGHBOURS = 10
CONTENT_SHARE = 0.05  # of a graph's diffusion that follows like attributes instead of edges


@dataclass
class Corpus:
    """The items to vote on. Held-out items are not here, unless they are nodes of a graph."""

    features: np.ndarray  # (N, D); for a graph, before any smoothing over its edges
    classes: list[str]
    seed: int = 0
    device: str = "cpu"
    descriptions: list[str] | None = None  # of the classes, where the user named them
    texts: list[str] | None = None
    images: list[Image] | None = None
    words: Any = None  # (N, W) sparse TF-IDF of the texts
    edges: sp.csr_array | None = None  # (N, N) symmetric
    distorted: np.ndarray | None = None  # (N, D) features of a distorted copy of each image
    likeness: Any = None  # (N, C) cosine of each text to each class description
    hint: np.ndarray | None = None  # (N, C) what the user's own sources say
    has_gold: bool = False  # whether every class has some, so that clusters are one voice of many
    _made: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def once[T](self, make: Callable[[Corpus], T], name: str | None = None) -> T:
        """Return `make(self)`, remembered, and seeded the same whoever asks for it first."""
        if make not in self._made:
            with seeded(derive_seed(self.seed, name or make.__name__), self.device):
                self._made[make] = make(self)
        return self._made[make]

    def tensor(self, rows: np.ndarray) -> torch.Tensor:
        """Return rows on the device, scaled to a mean square of 1 as a network wants them."""
        return torch.from_numpy(rows / geometry.root_mean_square(rows)).to(self.device)

    @cached_property
    def components(self) -> np.ndarray:
        """The (N, at most 128) principal components, the strongest first."""
        return geometry.compress(self.features, 128)

    @cached_property
    def nearest(self) -> np.ndarray:
        """The (N, k) items with the nearest features, nearest first."""
        k = min(NEIGHBOURS, max(1, len(self) // (2 * self.n_classes)))
        # A node's attributes are sparse, and only their strongest components find true neighbours.
        points = self.features if self.edges is None else geometry.unit(self.components[:, :32])
        return geometry.neighbours(points, k)

    @cached_property
    def graph(self) -> sp.csr_array:
        """An (N, N) graph that joins each item to those that likely share its class. No row is
        empty."""
        if self.edges is None:
            return geometry.as_graph(self.nearest)
        # One lookalike each ties the stray pieces of a real graph to the rest.
        return geometry.with_loops(self.edges) + geometry.as_graph(self.nearest[:, :1])

    @cached_property
    def diffusion(self) -> sp.csr_array:
        by_content = geometry.diffusion(geometry.as_graph(self.nearest))
        if self.edges is None:
            return by_content
        return (1 - CONTENT_SHARE) * geometry.diffusion(self.edges) + CONTENT_SHARE * by_content

    def smooth(self, rows: np.ndarray, hops: int) -> np.ndarray:
        """Return rows averaged over neighbours, with no gain for an item that has many."""
        return geometry.smooth(rows, self.diffusion, hops) / geometry.smooth(
            np.ones((len(self), 1), np.float32), self.diffusion, hops
        )

    @cached_property
    def frequent_words(self) -> sp.csr_array:
        """The columns of `words` that the neural topic models use."""
        return self.words[:, np.sort(np.argsort(-self.words.sign().sum(0), kind="stable")[:2000])]

    def word_rows(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.frequent_words[rows].toarray()).to(self.device)

    @torch.no_grad()
    def predict(self, logits: Callable[[np.ndarray], torch.Tensor]) -> np.ndarray:
        """Return the softmax of `logits(rows)` for all items, a chunk at a time."""
        chunks = np.array_split(np.arange(len(self)), len(self) // 4096 + 1)
        return torch.cat([logits(rows) for rows in chunks]).softmax(1).cpu().numpy()

    def second_view(self, rows: np.ndarray) -> np.ndarray:
        """Return features that should get the same label as `rows`: a distortion's, or a
        neighbour's."""
        return self.features[self.walk(rows)] if self.distorted is None else self.distorted[rows]

    def walk(self, starts: np.ndarray, hops: int = 1) -> np.ndarray:
        """Return where a random walk on `graph` of 1 to `hops` steps ends, from each start."""
        graph, here = self.graph, starts
        lengths = torch.randint(hops, (len(starts),)).numpy()
        for hop, choice in enumerate(torch.randint(2**31, (hops, len(starts))).numpy()):
            first, end = graph.indptr[here], graph.indptr[here + 1]
            here = np.where(hop <= lengths, graph.indices[first + choice % (end - first)], here)
        return here
