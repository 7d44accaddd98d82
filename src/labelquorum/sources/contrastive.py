"""k-means on a projection that is trained to keep the ends of short random walks together."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from labelquorum.sources.corpus import Corpus
from labelquorum.sources.partition import partition
from labelquorum.training import Schedule, Step, mlp, nt_xent, train


def projected(corpus: Corpus) -> np.ndarray:
    if corpus.edges is None:
        points, hops, temperature, dropout, steps = corpus.components, 3, 0.6, 0.3, 200
    else:  # edges are noisier than nearest neighbours, so learn less from them
        points, hops, temperature, dropout, steps = (
            corpus.smooth(corpus.components, 10),
            6,
            1.0,
            0.9,
            100,
        )
    inputs = corpus.tensor(points)
    width = max(32, corpus.n_classes)
    network = mlp(points.shape[1], 256, width, dropout).to(corpus.device)

    def loss(step: Step) -> dict[str, Tensor]:
        both = network(inputs[np.concatenate([step.rows, corpus.walk(step.rows, hops)])])
        return {"loss": nt_xent(both, temperature)}

    train("contrastive", network, loss, len(corpus), Schedule(min_steps=steps, batch_size=384))
    return F.normalize(network(inputs).detach()).cpu().numpy()


def contrastive(corpus: Corpus) -> np.ndarray:
    return partition(corpus, corpus.once(projected))
