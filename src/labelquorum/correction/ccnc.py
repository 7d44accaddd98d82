"""MULTI-CCNC: trains the classifier on every source's peer loss (Silva et al., eq. 4 and 5)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel

from labelquorum.classifier import Classifier
from labelquorum.correction.batch import Batch
from labelquorum.correction.gamma import MetaNetwork, agreement, look_ahead, meta_loss
from labelquorum.data.votes import Votes
from labelquorum.geometry import sample_rows
from labelquorum.ops import gumbel_peer_loss
from labelquorum.training import Schedule, Step, derive_seed, mlp, seeded, train

WEIGHTINGS = {"squared": 2, "equal": 0, "inverse": -1}  # powers of gamma; eq. 5 has the inverse
META_LEARNING_RATE = 0.03
GOLD_BATCH = 64


@dataclass(frozen=True)
class CcncSettings(Schedule):
    epochs: float = 10.0
    min_steps: int = 400
    batch_size: int = 256
    learning_rate: float = 0.002
    weight_decay: float = 0.01
    hidden: int = 256
    dropout: float = 0.5
    tau: float = 0.5
    alpha: float = 0.4
    floor: float = 0.2  # without it the peer loss has no lower bound
    weighting: Literal["squared", "equal", "inverse"] = "squared"
    balance: float = 0.5
    self_weight: float = 0.3
    warm_up: float = 0.3
    meta_every: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("from 0 to 1", lambda x: 0 <= x <= 1, "alpha", "balance", "warm_up")
        self.require("from 0 to under 1", lambda x: 0 <= x < 1, "dropout", "floor")
        self.require("at least 0", lambda x: x >= 0, "self_weight")
        self.require("above 0", lambda x: x > 0, "tau", "hidden", "meta_every")


def balanced(votes: Votes, power: float) -> np.ndarray:
    """(M,) the weight of one vote. Among sources that only vote for one class it goes as
    1 / count^power, so that a rule that fires often does not drown the rest. Its mean stays 1."""
    weights, rules = np.ones(votes.n_sources), votes.one_sided
    if rules.any():
        damped = votes.counts[rules].clip(10.0) ** -power
        weights[rules] = damped / np.average(damped, weights=votes.counts[rules])
    return weights


class Ccnc:
    """The state of one training run."""

    def __init__(self, features: Tensor, votes: Votes, gold: np.ndarray, settings: CcncSettings):
        self.features, self.votes, self.settings = features, votes, settings
        device, n_features = features.device, features.shape[1]
        self.network = mlp(n_features, settings.hidden, votes.n_classes, settings.dropout).to(
            device
        )
        self.floor = settings.floor * min(1.0, 20 / votes.n_classes) ** 2
        self.average = AveragedModel(self.network)
        self.meta = MetaNetwork(votes.n_sources).to(device)
        self.meta_optimiser = torch.optim.Adam(
            self.meta.parameters(), META_LEARNING_RATE, betas=(0.7, 0.9), fused=True
        )
        self.gamma = torch.ones(votes.n_sources, device=device)
        self.counts = torch.from_numpy(votes.counts).to(device).float()
        self.balance = torch.from_numpy(balanced(votes, settings.balance)).to(device).float()
        self.gold = torch.from_numpy(gold).to(device)
        self.gold_items = (self.gold >= 0).nonzero()[:, 0]

    def weights(self, gamma: Tensor, batch: Batch) -> Tensor:
        """(M,) what each source's mean loss counts in this batch; over an epoch they sum to 1."""
        per_vote = self.balance * gamma ** WEIGHTINGS[self.settings.weighting]
        share_seen = len(batch.features) / len(self.votes.voted)
        return per_vote * batch.counts / (share_seen * per_vote @ self.counts)

    def self_labelling(self, logits: Tensor, step: Step) -> Tensor:
        weight = self.settings.self_weight * (step.progress >= self.settings.warm_up)
        return weight * F.cross_entropy(logits, logits.argmax(1))

    def kernel(self, step: Step) -> dict[str, Any]:
        """A class far under the floor gets no gradient, so the floor is low for many classes,
        and rises over the warm-up."""
        settings = self.settings
        ramp = (step.progress / settings.warm_up) ** 2 if step.progress < settings.warm_up else 1
        return {
            "tau": settings.tau,
            "alpha": settings.alpha,
            "floor": self.floor * max(ramp, 0.01),
            "seed": step.seed,
        }

    def meta_objective(self, batch: Batch, step: Step, losses: Tensor) -> Tensor:
        gamma = self.meta(self.meta.pooled(losses, batch))

        def judge(logits: Tensor) -> Tensor:
            after = agreement(logits, batch, self.floor, step.seed)
            return meta_loss(self.meta.pooled(after, batch), gamma)

        return look_ahead(
            self.network,
            batch,
            self.weights(gamma, batch),
            other_terms=lambda logits: self.self_labelling(logits, step),
            judge=judge,
            step_size=self.settings.learning_rate,
            **self.kernel(step),
        )

    def update_gamma(self, batch: Batch, step: Step) -> None:
        self.network.eval()
        with torch.no_grad():
            losses = agreement(self.network(batch.features), batch, self.floor, step.seed)
        self.meta_optimiser.param_groups[0]["lr"] = META_LEARNING_RATE * (1 - step.progress)
        self.meta_optimiser.zero_grad()
        self.meta_objective(batch, step, losses).backward(inputs=list(self.meta.parameters()))
        self.meta_optimiser.step()
        with torch.no_grad():
            self.gamma = self.meta(self.meta.pooled(losses, batch))
            self.meta.remember(losses, batch, decay=0.9)
        self.network.train()

    def loss(self, step: Step) -> dict[str, Tensor]:
        if step.progress >= 0.5 and step.index % 10 == 0:
            self.average.update_parameters(self.network)
        batch = Batch.take(self.features, self.votes, self.votes.voted[step.rows])
        if (
            step.index % self.settings.meta_every == 0
            and step.progress >= self.settings.warm_up / 3
        ):
            self.update_gamma(batch, step)
        logits = self.network(batch.features)
        losses = gumbel_peer_loss(logits, **batch.for_kernel(), **self.kernel(step))
        terms = {"peer": self.weights(self.gamma, batch) @ losses}
        terms["self_labelling"] = self.self_labelling(logits, step)
        if len(self.gold_items):
            items = self.gold_items[torch.randint(len(self.gold_items), (GOLD_BATCH,))]
            terms["gold"] = F.cross_entropy(self.network(self.features[items]), self.gold[items])
        return {"loss": torch.stack([*terms.values()]).sum(), **terms}

    @torch.no_grad()
    def final_gamma(self) -> np.ndarray:
        """Gamma from the losses over all votes, and not only the last batches'."""
        self.meta.counts.zero_()
        self.meta.totals.zero_()
        items = self.votes.voted[sample_rows(len(self.votes.voted), 100_000)]
        batch = Batch.take(self.features, self.votes, items)
        losses = agreement(self.network(batch.features), batch, self.floor, seed=0)
        return self.meta(self.meta.pooled(losses, batch)).cpu().numpy()


def train_classifier(
    features: np.ndarray,
    votes: Votes,
    settings: CcncSettings,
    gold: np.ndarray | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> tuple[Classifier, np.ndarray, pd.DataFrame]:
    """The classifier, (M,) gamma and the training curves. `gold` is (N,), with -1 for none."""
    gold = np.full(len(features), -1) if gold is None else gold
    with seeded(derive_seed(seed, "ccnc"), device):
        run = Ccnc(torch.from_numpy(features).to(device), votes, gold, settings)
        curves = train("CCNC", run.network, run.loss, len(votes.voted), settings)
    run.average.update_parameters(run.network)
    return Classifier.of(run.average.module), run.final_gamma(), curves
