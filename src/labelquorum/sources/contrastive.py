"""k-means on a projection that is trained to keep the ends of short random walks together."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from labelquorum.nn.layers import mlp, nt_xent
from labelquorum.nn.training import Schedule, Step, train
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.partition import partition


def _project(
    corpus: Corpus, points: np.ndarray, *, hops: int, temperature: float, dropout: float, steps: int
) -> np.ndarray:
    inputs = corpus.tensor(points)
    network = mlp(points.shape[1], 256, max(32, corpus.n_classes), dropout).to(corpus.device)

    def loss(step: Step) -> dict[str, Tensor]:
        both = network(inputs[np.concatenate([step.rows, corpus.walk(step.rows, hops)])])
        return {"loss": nt_xent(both, temperature)}

    train("contrastive", network, loss, len(corpus), Schedule(min_steps=steps, batch_size=384))
    return F.normalize(network(inputs).detach()).cpu().numpy()


def projected(corpus: Corpus) -> np.ndarray:
    if (
        corpus.edges is not None
    ):  # edges are noisier than nearest neighbours, so learn less from them
        points = corpus.smooth(corpus.components, 10)
        return _project(corpus, points, hops=6, temperature=1.0, dropout=0.9, steps=100)
    # The low temperature separates close classes, and the high one keeps a large class whole.
    return np.hstack(
        [
            _project(corpus, corpus.components, hops=3, temperature=t, dropout=0.3, steps=200)
            for t in (0.3, 0.6)
        ]
    )


def contrastive(corpus: Corpus) -> np.ndarray:
    return partition(corpus, corpus.once(projected))
