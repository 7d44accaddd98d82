"""MULTI-IDNC: takes the instance-dependent noise out of each source (Silva et al., eq. 1 to 3).

Each source's votes are squeezed through a categorical code that is computed from the features. What
the code keeps must be cheap (the KL term), must explain the source's vote through a
class-conditional decoder, and must agree with the other sources' codes (the interaction term).
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from labelquorum.common.geometry import shares
from labelquorum.common.seeds import derive_seed, seeded
from labelquorum.correction.backprop import Pass, leave_gradients, log_softmax
from labelquorum.correction.batch import Batch, Batches
from labelquorum.correction.critic import Critic
from labelquorum.data.votes import Votes
from labelquorum.nn.layers import InputDropout, WideLinear
from labelquorum.nn.training import Schedule, Step, train
from labelquorum.ops import Seed, gumbel_softmax_vjp

log = logging.getLogger(__name__)

GATING_COST = 64  # of one vote's row, in columns of the head's product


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
        self.critic = Critic(n_classes)
        self.weights = nn.Buffer(
            torch.tensor([settings.kl_weight, 1 - settings.beta, -settings.beta])
        )
        # q of eq. 3: the class shares among the votes, as classes are seldom equal.
        self.log_prior = nn.Buffer(torch.from_numpy(shares(votes.probabilities.sum(0) + 1)).log())

    def encode(self, batch: Batch) -> tuple[Tensor, Callable[[Tensor], None]]:
        """(V, C) the logits of p(code | features) for the source of each vote, and the function
        that learns from a pull on them."""
        features, head, gates = self.dropout(batch.features), self.head.weight, self.gates
        n_possible, (n_votes, n_classes) = features.shape[0] * gates.shape[0], batch.log_votes.shape
        if n_possible * n_classes > n_votes * (n_classes + GATING_COST):
            rows, sources = batch.pairs.unbind(1)
            with torch.enable_grad():
                hidden = self.trunk(features).relu().index_select(0, rows)
                gated = hidden * gates.index_select(0, sources)
                logits = self.head(gated) + self.biases.index_select(0, sources)
            return logits.detach(), logits.backward
        # Gating the head's weights for every source is less work than gating each vote's row.
        trunk, across = [self.trunk.weight, self.trunk.bias], gates[:, None]
        through = Pass(features, [*trunk, (across * head).flatten(0, 1), self.biases.flatten()])

        def learn(pull: Tensor) -> None:
            *on_trunk, on_gated, on_biases = through.back(batch.spread(pull, 0).flatten(1))
            on_gated = on_gated.float().view(-1, *head.shape)
            leave_gradients([*trunk, self.biases], [*on_trunk, on_biases.view(-1, n_classes)])
            leave_gradients([head, gates], [(on_gated * across).sum(0), (on_gated * head).sum(1)])

        logits = through.output.view(-1, n_classes)
        return logits if batch.is_dense else logits.index_select(0, batch.places), learn

    @torch.no_grad()
    def forward(self, batch: Batch, seed: Seed) -> dict[str, Tensor]:
        """The loss and its terms. Their gradients are left on the parameters."""
        settings, (logits, learn) = self.settings, self.encode(batch)
        codes, to_logits = gumbel_softmax_vjp(
            logits, tau=settings.tau, seed=seed, pairs=batch.pairs
        )
        kl, on_logits = self.kl(logits)
        reconstruction, on_codes = self.reconstruction(codes, batch, ~seed, 1 - settings.beta)
        interaction, more = self.critic(codes, batch, -settings.beta)
        pull = to_logits(on_codes.add_(more))
        learn(pull.add_(on_logits, alpha=settings.kl_weight / codes.shape[0]))
        terms = {"kl": kl, "reconstruction": reconstruction, "interaction": interaction}
        return {"loss": self.weights @ torch.stack([*terms.values()]), **terms}

    def kl(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Its mean over the votes, and the gradient of its sum."""
        log_codes = log_softmax(logits)
        codes = log_codes.exp()
        each = (terms := log_codes.sub_(self.log_prior).mul_(codes)).sum(1, keepdim=True)
        return each.mean(), terms.addcmul_(codes, each, value=-1)

    def reconstruction(
        self, codes: Tensor, batch: Batch, seed: Seed, weight: float
    ) -> tuple[Tensor, Tensor]:
        """The term, and the pull on `codes` of `weight` times it."""
        # A soft vote is sampled, so the decoder needs one row per vote and not a matrix.
        voted, _ = gumbel_softmax_vjp(batch.log_votes, seed=seed, hard=True, pairs=batch.pairs)
        rows = voted.max(1)[1].add_(batch.pairs[:, 1], alpha=codes.shape[1])
        decoders = self.decoders.softmax(1)
        decoded = decoders.flatten(0, 1).index_select(0, rows)
        likelihoods = (joint := codes * decoded).sum(1, keepdim=True)
        pull = likelihoods.reciprocal().mul_(-weight / codes.shape[0])
        on_logs = torch.zeros_like(decoders)
        on_logs.flatten(0, 1).index_add_(0, rows, joint.mul_(pull))
        self.decoders.grad = on_logs.addcmul_(decoders, on_logs.sum(1, keepdim=True), value=-1)
        return -likelihoods.log_().mean(), decoded.mul_(pull)


def correct_instance_noise(
    features: np.ndarray, votes: Votes, settings: IdncSettings, seed: int = 0, device: str = "cpu"
) -> tuple[Votes, pd.DataFrame]:
    """The same votes with corrected probabilities, and the training curves.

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

        # Each source and each class has a part of its own to learn.
        stretch = min(3, max(1, np.count_nonzero(votes.counts) / 15, votes.n_classes / 20))
        schedule = replace(settings, min_steps=round(stretch * settings.min_steps))
        phase = "dense" if batches.is_dense else None
        curves = train("IDNC", model, loss, len(batches), schedule, prepare=lambda _: phase)
    with torch.no_grad():
        chunks = np.array_split(np.arange(len(batches)), len(votes.item) // 4096 + 1)
        logits = (model.encode(batches.take(rows))[0] for rows in chunks if len(rows))
        codes = np.concatenate([log_softmax(chunk).exp_().cpu().numpy() for chunk in logits])
    if has_collapsed(codes, votes.probabilities):
        log.warning(
            "IDNC collapsed: its labels hardly depend on the items. The votes pass unchanged."
        )
        return everything, curves
    mixed = everything.probabilities.copy()
    mixed[varied] = settings.keep * votes.probabilities + (1 - settings.keep) * codes
    return replace(everything, probabilities=mixed), curves


def has_collapsed(codes: np.ndarray, votes: np.ndarray) -> bool:
    """Whether the codes vary from item to item by under a tenth of what the votes do."""
    return bool(codes.var(0).sum() < 0.1 * votes.var(0).sum())
