"""Deep CCA (Andrew et al., 2013), written from knowledge of the method.

Silva et al. do not say how it becomes a classifier. Here its two views are the features and all the
votes, and a linear layer reads the majority vote from the hidden layer, without training that.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelquorum.correction.batch import Batch
from labelquorum.correction.learner import Learner, LearnerSettings
from labelquorum.data.evidence import Evidence
from labelquorum.nn.training import Step

RIDGE = 1e-3


def total_correlation(first: Tensor, second: Tensor) -> Tensor:
    """Return the sum of the canonical correlations of two (B, K) views."""

    def whitened(view: Tensor) -> Tensor:
        view = (view - view.mean(0)).double() / len(view) ** 0.5
        root = torch.linalg.cholesky(view.T @ view + RIDGE * torch.eye(view.shape[1]).to(view))
        return torch.linalg.solve_triangular(root, view.T, upper=False)

    return torch.linalg.svdvals(whitened(first) @ whitened(second).T).sum().float()


class DeepCca(Learner):
    def __init__(self, features: Tensor, evidence: Evidence, settings: LearnerSettings) -> None:
        super().__init__(features, evidence, settings)
        n_classes, hidden = self.votes.n_classes, settings.hidden
        width = min(n_classes - 1, settings.batch_size // 4 + 1)
        self.of_features = nn.Linear(hidden, width)
        self.embedding = nn.Embedding(self.votes.n_sources * n_classes, 32)
        self.of_votes = nn.Sequential(nn.ReLU(), nn.Linear(32, width))
        self.trained.extend([self.of_features, self.embedding, self.of_votes]).to(self.device)
        self.majority = self.tensor(self.votes.majority()[self.votes.voted])

    def from_votes(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        (rows, sources), hidden = batch.pairs.T, self.network[:-1](batch.features)
        cast = self.embedding(sources * self.votes.n_classes + batch.log_votes.argmax(1))
        votes = self.of_votes(cast.new_zeros(len(hidden), 32).index_add(0, rows, cast))
        return {
            "correlation": -total_correlation(self.of_features(hidden), votes),
            "votes": F.cross_entropy(self.network[-1](hidden.detach()), self.majority[step.rows]),
        }
