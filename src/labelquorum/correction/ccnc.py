"""MULTI-CCNC: trains the classifier on every source's peer loss (Silva et al., eq. 4 to 9)."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from labelquorum.common.geometry import sample_rows
from labelquorum.correction.batch import Batch
from labelquorum.correction.gamma import MetaNetwork, PeerLosses, mean_losses, meta_loss
from labelquorum.correction.learner import Learner, LearnerSettings
from labelquorum.data.evidence import Evidence
from labelquorum.data.votes import Votes
from labelquorum.nn.training import AdamW, Step
from labelquorum.ops import gumbel_peer_gradient, gumbel_peer_loss

WEIGHTINGS = {"squared": 2, "equal": 0, "inverse": -1}  # powers of gamma; eq. 5 has the inverse
META_LEARNING_RATE = 0.03
NESTED = 0.7  # a rule contradicted on more of its items than this is an exception to a wider one
SCARCE = 0.2  # of the commonest class's votes


@dataclass(frozen=True)
class CcncSettings(LearnerSettings):
    enabled: bool = True
    source: str | None = None  # for the baselines that take one
    tau: float = 0.5
    alpha: float = 0.4
    floor: float = 0.2  # without it the peer loss has no lower bound
    weighting: Literal["squared", "equal", "inverse"] = "squared"
    balance: float = 0.5
    meta_every: int = 4
    folds: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("from 0 to 1", lambda x: 0 <= x <= 1, "alpha", "balance")
        self.require("from 0 to under 1", lambda x: 0 <= x < 1, "floor")
        self.require("above 0", lambda x: x > 0, "tau", "meta_every")
        self.require("at least 2", lambda x: x >= 2, "folds")


def balanced(votes: Votes, power: float) -> np.ndarray:
    """Return the (M,) weight of one vote. Among sources that only vote for one class it goes as 1 /
    count^power, so that a rule that fires often does not drown the rest. Its mean stays 1."""
    weights, rules = np.ones(votes.n_sources), votes.one_sided
    if rules.any():
        damped = votes.counts[rules].clip(10.0) ** -power
        weights[rules] = damped / np.average(damped, weights=votes.counts[rules])
    return weights


def without_ties(votes: Votes) -> Votes:
    """Return the votes to train on, without the items on which one-class rules tie.

    A rule for a common class gains little over its peers, so its gamma is low however right it is.
    It would lose every tie, and the classifier would then confirm the winner. That is only right
    where the winner is an exception to a wider rule, or its class has few votes to spare.
    """
    if not (rules := votes.one_sided).any():
        return votes
    tally = votes.tally()
    second, first = np.sort(tally, 1)[:, -2:].T
    contradicted = votes.mean_by_source(second[votes.item] > 0)
    scarce = tally.sum(0) < SCARCE * tally.sum(0).max()
    decides = (~rules | (contradicted > NESTED))[votes.source] | scarce[votes.labels]
    stays = second < first
    stays[votes.item[decides]] = True
    return votes.where(stays[votes.item])


class Ccnc(Learner):
    """Learns the classifier and each source's gamma in turns."""

    settings: CcncSettings

    def __init__(self, features: Tensor, evidence: Evidence, settings: CcncSettings) -> None:
        evidence = replace(evidence, votes=without_ties(evidence.votes))
        super().__init__(features, evidence, settings)
        self.floor = settings.floor * min(1.0, 20 / self.votes.n_classes) ** 2
        self.coverage = self.tensor(self.votes.counts / len(self.votes.voted)).float()
        independence = 1 if evidence.independence is None else evidence.independence
        self.balance = self.tensor(independence * balanced(self.votes, settings.balance)).float()
        self.peer_losses = PeerLosses(self.votes.n_sources, self.floor).to(self.device)
        self.meta = MetaNetwork().to(self.device)
        self.meta_optimiser = AdamW(self.meta, betas=(0.7, 0.9))
        # These change in place, so that a CUDA graph sees their new values.
        self.gamma = torch.ones_like(self.coverage)
        self.floor_now, self.meta_rate = features.new_tensor(self.floor), features.new_zeros(())

    def from_votes(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        """Eq. 5: return the sources' peer losses, weighted by gamma, and the classifier's own
        labels."""
        if self.updates_gamma(step):
            self.update_gamma(batch, step)
        logits = self.network(batch.features)
        losses = gumbel_peer_loss(logits, **self.kernel_arguments(batch, step))
        return {
            "peer": self.source_weights(self.gamma, batch) @ losses,
            "self_labelling": self.self_labelling(logits, batch, step),
        }

    def source_weights(self, gamma: Tensor, batch: Batch) -> Tensor:
        """Return the (M,) weights of the peer losses. An average item's votes weigh 1 in all."""
        per_vote = self.balance * gamma ** WEIGHTINGS[self.settings.weighting]
        return batch.coverage * per_vote / (per_vote @ self.coverage)

    def self_labelling(self, logits: Tensor, batch: Batch, step: Step) -> Tensor:
        if not self.warmed_up(step):
            return logits.new_zeros(())
        loss = self.from_guesses(self.settings.self_labelling, logits, self.guess(batch.features))
        return self.settings.self_weight * loss

    def update_gamma(self, batch: Batch, step: Step) -> None:
        """Eq. 7 to 9: step the meta-network against its loss on a classifier one step ahead."""
        logits = self.without_dropout(batch.features)
        totals = self.peer_losses.totals(logits.detach(), batch, step.seed)
        gamma = self.meta(mean_losses(totals))
        ahead = self.look_ahead(logits, gamma, batch, step)
        losses_ahead = mean_losses(self.peer_losses.totals(ahead, batch, step.seed))
        self.meta_optimiser.step(meta_loss(losses_ahead, gamma), self.meta_rate)
        self.peer_losses.remember(totals)
        self.gamma.copy_(gamma.detach())

    def look_ahead(self, logits: Tensor, gamma: Tensor, batch: Batch, step: Step) -> Tensor:
        """Eq. 8: return the logits after one step of SGD on eq. 5, as a function of gamma."""
        # The kernel has no second derivative, so a linear term stands in for the peer losses.
        peer_gradient = gumbel_peer_gradient(
            logits, weights=self.source_weights(gamma, batch), **self.kernel_arguments(batch, step)
        )
        loss = (peer_gradient * logits).sum() + self.self_labelling(logits, batch, step)
        before = dict(self.without_dropout.named_parameters())
        gradients = torch.autograd.grad(loss, [*before.values()], create_graph=True)
        after = {
            name: before[name] - self.settings.learning_rate * gradient
            for name, gradient in zip(before, gradients, strict=True)
        }
        return functional_call(self.without_dropout, after, batch.features)

    def kernel_arguments(self, batch: Batch, step: Step) -> dict[str, Any]:
        settings = {"tau": self.settings.tau, "alpha": self.settings.alpha}
        return batch.for_kernel | settings | {"floor": self.floor_now, "seed": step.seed}

    def updates_gamma(self, step: Step) -> bool:
        settings = self.settings
        return step.index % settings.meta_every == 0 and step.progress >= settings.warm_up / 3

    def prepare(self, step: Step) -> Hashable:
        """Raise the floor over the warm-up, as a class far under it would get no gradient."""
        super().prepare(step)
        self.floor_now.fill_(self.floor * max(self.ramp(step) ** 2, 0.01))
        self.meta_rate.fill_(META_LEARNING_RATE * (1 - step.progress))
        # Other steps vary in shape, or wait for the device, so no CUDA graph can replay them.
        plain_labels = self.settings.self_labelling == "threshold" and self.unvoted_kind == "none"
        credal_labels = self.candidates or self.settings.gold_loss == "relaxation"
        if self.batches.is_dense and plain_labels and not credal_labels:
            return self.updates_gamma(step), self.warmed_up(step)
        return None

    @torch.no_grad()
    def final_gamma(self) -> dict[str, float]:
        """Measure gamma on many votes, and not only on those of the last batches."""
        enough = min(5000 * self.votes.n_sources, 100_000)
        batch = self.batches.take(sample_rows(len(self.batches), enough))
        self.peer_losses.earlier.zero_()
        totals = self.peer_losses.totals(self.without_dropout(batch.features), batch, seed=0)
        return dict(zip(self.votes.names, self.meta(mean_losses(totals)).tolist(), strict=True))
