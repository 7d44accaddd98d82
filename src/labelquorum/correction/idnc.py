"""MULTI-IDNC: takes the instance-dependent noise out of each source (Silva et al., eq. 1 to 3).

Each source's votes are squeezed through a categorical code that is computed from the features. What
the code keeps must be cheap (the KL term), must explain the source's vote through a
class-conditional decoder, and must agree with the other sources' codes (the interaction term).
"""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelquorum.common.geometry import shares
from labelquorum.common.seeds import derive_seed, seeded
from labelquorum.correction.batch import Batch, Batches
from labelquorum.data.votes import Votes
from labelquorum.nn.layers import InputDropout, WideLinear, log_softmax
from labelquorum.nn.training import Schedule, Step, train
from labelquorum.ops import Seed, gumbel_softmax

log = logging.getLogger(__name__)

GATING_COST = 64  # of gating one vote's row, in columns of the head's product


@dataclass(frozen=True)
class IdncSettings(Schedule):
    enabled: bool = True
    epochs: float = 5.0
    min_steps: int = 300
    batch_size: int = 256
    learning_rate: float = 0.002
    beta: float = 0.2
    kl_weight: float = 0.1  # eq. 2 has 1, where ignoring the features is about optimal
    tau: float = 0.5
    hidden: int = 128
    dropout: float = 0.2
    keep: float = 0.4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("from 0 to 1", lambda x: 0 <= x <= 1, "beta", "keep")
        self.require("from 0 to under 1", lambda x: 0 <= x < 1, "dropout")
        self.require("at least 0", lambda x: x >= 0, "kl_weight")
        self.require("above 0", lambda x: x > 0, "tau", "hidden")


class Idnc(nn.Module):
    """All sources at once: they share a trunk, and each has a gate, a bias and a decoder."""

    def __init__(self, n_features: int, votes: Votes, settings: IdncSettings) -> None:
        super().__init__()
        n_sources, n_classes, hidden = votes.n_sources, votes.n_classes, settings.hidden
        self.settings = settings
        self.dropout = InputDropout(settings.dropout, n_features)
        self.trunk = WideLinear(n_features, hidden)
        self.head = nn.Linear(hidden, n_classes, bias=False)
        self.gates = nn.Parameter(torch.ones(n_sources, hidden))
        self.biases = nn.Parameter(torch.zeros(n_sources, n_classes))
        # (source, vote, code). Near the identity, so that code k keeps meaning class k.
        diagonal = math.log(9 * (n_classes - 1))
        self.decoders = nn.Parameter(diagonal * torch.eye(n_classes).repeat(n_sources, 1, 1))
        self.critic = nn.Sequential(nn.Linear(n_classes + 1, 32), nn.ReLU(), nn.Linear(32, 1))
        # q of eq. 3: the class shares among the votes, as classes are seldom equal.
        self.log_prior = nn.Buffer(torch.from_numpy(shares(votes.probabilities.sum(0) + 1)).log())

    def forward(self, batch: Batch, seed: Seed) -> dict[str, Tensor]:
        """Eq. 2: return the loss and its three terms, each a mean over the votes."""
        settings, log_codes = self.settings, self.encode(batch)
        codes = gumbel_softmax(log_codes, settings.tau, seed, pairs=batch.pairs)
        kl = (log_codes.exp() * (log_codes - self.log_prior)).sum(1).mean()
        reconstruction = self.reconstruction(codes, batch, ~seed)
        interaction = self.interaction(codes, batch)
        beta = settings.beta
        loss = settings.kl_weight * kl + (1 - beta) * reconstruction - beta * interaction
        return {
            "loss": loss,
            "kl": kl,
            "reconstruction": reconstruction,
            "interaction": interaction,
        }

    def encode(self, batch: Batch) -> Tensor:
        """Return (V, C) log p(code | features), for the source of each vote."""
        hidden = self.trunk(self.dropout(batch.features)).relu()
        rows, sources = batch.pairs.unbind(1)
        n_sources, n_classes = self.biases.shape
        if len(hidden) * n_sources * n_classes > len(rows) * (n_classes + GATING_COST):
            gated = hidden.index_select(0, rows) * self.gates.index_select(0, sources)
            logits = self.head(gated) + self.biases.index_select(0, sources)
        else:  # few sources abstain, so gating the head once a source is less work
            heads = (self.gates[:, None] * self.head.weight).flatten(0, 1)
            logits = F.linear(hidden, heads, self.biases.flatten()).view(-1, n_classes)
            logits = logits.index_select(0, rows * n_sources + sources)
        return log_softmax(logits)

    def reconstruction(self, codes: Tensor, batch: Batch, seed: Seed) -> Tensor:
        """Return -log p(vote | code). A soft vote is sampled, and so needs one decoder row."""
        voted = gumbel_softmax(batch.log_votes, seed=seed, hard=True, pairs=batch.pairs).argmax(1)
        rows = batch.pairs[:, 1] * codes.shape[1] + voted
        decoded = self.decoders.softmax(1).flatten(0, 1).index_select(0, rows)
        return -(codes * decoded).sum(1).log().mean()

    def interaction(self, codes: Tensor, batch: Batch) -> Tensor:
        """Return the Jensen-Shannon bound on the information that the sources' codes share.

        A critic must tell an item's codes from shuffled ones. It sees their mean and its squared
        length, so it takes any number of sources in any order.
        """
        (rows, sources), n_rows = batch.pairs.unbind(1), len(batch.features)

        def error(groups: Tensor, sign: int) -> Tensor:
            sizes = codes.new_zeros(n_rows, 1).index_add(0, groups, torch.ones_like(codes[:, :1]))
            sums = codes.new_zeros(n_rows, codes.shape[1]).index_add(0, groups, codes)
            means = sums / sizes.clamp(min=1)
            scores = self.critic(torch.cat([means, 4 * means.square().sum(1, keepdim=True)], 1))
            counted = sizes > 1  # a single vote has nothing to agree with
            return (F.softplus(-sign * scores) * counted).sum() / counted.sum().clamp(min=1)

        shuffled = (rows + sources) % n_rows  # each source's rows are shifted by its own amount
        return math.log(4) - error(rows, +1) - error(shuffled, -1)


def correct_instance_noise(
    features: np.ndarray, votes: Votes, settings: IdncSettings, seed: int = 0, device: str = "cpu"
) -> tuple[Votes, pd.DataFrame]:
    """Return the same votes with corrected probabilities, and the training curves.

    A source that only ever votes for one class passes unchanged: no decoder can be learnt for it,
    and the others would only pull it towards the commonest vote.
    """
    everything, varied = votes, ~votes.one_sided[votes.source]
    votes = everything.where(varied)
    if not settings.enabled or not len(votes.item):
        return everything, pd.DataFrame({"name": [], "step": [], "value": []})
    batches = Batches(torch.from_numpy(features).to(device), votes)
    with seeded(derive_seed(seed, "idnc"), device):
        model = Idnc(features.shape[1], votes, settings).to(device)

        def loss(step: Step) -> dict[str, Tensor]:
            return model(batches.take(step.rows), step.seed)

        stretch = min(3, difficulty(votes))
        schedule = replace(settings, min_steps=round(stretch * settings.min_steps))
        phase = "dense" if batches.is_dense else None
        curves = train("IDNC", model, loss, len(batches), schedule, prepare=lambda _: phase)
    with torch.no_grad():
        chunks = np.array_split(np.arange(len(batches)), len(votes.item) // 4096 + 1)
        log_codes = [model.encode(batches.take(rows)).cpu() for rows in chunks if len(rows)]
    codes = torch.cat(log_codes).exp_().numpy()
    if has_collapsed(codes, votes.probabilities):
        log.warning(
            "IDNC collapsed: its labels hardly depend on the items. The votes pass unchanged."
        )
        return everything, curves
    mixed = everything.probabilities.copy()
    mixed[varied] = settings.keep * votes.probabilities + (1 - settings.keep) * codes
    return replace(everything, probabilities=mixed), curves


def difficulty(votes: Votes) -> float:
    """Return a factor on the steps of training, as each source and class has a part to learn."""
    return max(1, np.count_nonzero(votes.counts) / 15, votes.n_classes / 20)


def has_collapsed(codes: np.ndarray, votes: np.ndarray) -> bool:
    """Tell whether the codes vary from item to item by under a tenth of what the votes do."""
    return bool(codes.var(0).sum() < 0.1 * votes.var(0).sum())
