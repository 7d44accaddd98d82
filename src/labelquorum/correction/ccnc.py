"""MULTI-CCNC: trains the classifier on every source's peer loss (Silva et al., eq. 4 and 5)."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from labelquorum.common.geometry import sample_rows
from labelquorum.correction.backprop import Pass, cross_entropy, leave_gradients, log_softmax
from labelquorum.correction.batch import Batch
from labelquorum.correction.gamma import MetaNetwork, Pool, agreement, look_ahead, meta_gradients
from labelquorum.correction.learner import Learner, LearnerSettings
from labelquorum.data.evidence import Evidence
from labelquorum.data.votes import Votes
from labelquorum.nn.training import AdamW, Step
from labelquorum.ops import Pullback, gumbel_peer_slope, gumbel_peer_vjp
from labelquorum.uncertainty.self_labelling import confident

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

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("from 0 to 1", lambda x: 0 <= x <= 1, "alpha", "balance")
        self.require("from 0 to under 1", lambda x: 0 <= x < 1, "floor")
        self.require("above 0", lambda x: x > 0, "tau", "meta_every")


def balanced(votes: Votes, power: float) -> np.ndarray:
    """(M,) the weight of one vote. Among sources that only vote for one class it goes as
    1 / count^power, so that a rule that fires often does not drown the rest. Its mean stays 1."""
    weights, rules = np.ones(votes.n_sources), votes.one_sided
    if rules.any():
        damped = votes.counts[rules].clip(10.0) ** -power
        weights[rules] = damped / np.average(damped, weights=votes.counts[rules])
    return weights


def without_deadlocks(votes: Votes) -> Votes:
    """Without the items on which one-class rules tie.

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
    """Its terms come with their gradients; see `backprop`."""

    settings: CcncSettings

    def __init__(self, features: Tensor, evidence: Evidence, settings: CcncSettings) -> None:
        evidence = replace(evidence, votes=without_deadlocks(evidence.votes))
        super().__init__(features, evidence, settings)
        self.floor = settings.floor * min(1.0, 20 / self.votes.n_classes) ** 2
        self.meta = MetaNetwork().to(self.device)
        self.meta_optimiser = AdamW(self.meta, betas=(0.7, 0.9))
        self.floor_now, self.meta_rate = features.new_tensor(self.floor), features.new_zeros(())
        self.earlier = features.new_zeros(2, self.votes.n_sources + 1)
        others = len(self.gold_items) or self.candidates or self.unvoted_kind != "none"
        self.can_replay = (
            self.batches.is_dense and settings.self_labelling == "threshold" and not others
        )
        self.coverage = self.tensor(self.votes.counts / len(self.votes.voted)).float()
        self.balance = self.tensor(balanced(self.votes, settings.balance)).float()
        self.vote_weights, _ = self.per_vote(torch.ones_like(self.coverage))

    def per_vote(self, gamma: Tensor) -> tuple[Tensor, Pullback]:
        """(M,) what a vote of each source counts; an average item's votes sum to 1."""
        power = WEIGHTINGS[self.settings.weighting]
        weights = self.balance * gamma**power
        weights /= weights @ self.coverage
        return weights, lambda g: (g - self.coverage * (g @ weights)) * weights * power / gamma

    def is_meta(self, step: Step) -> bool:
        settings = self.settings
        return step.index % settings.meta_every == 0 and step.progress >= settings.warm_up / 3

    def prepare(self, step: Step) -> Hashable:
        """A class far under the floor gets no gradient, so the floor is low for many classes,
        and rises over the warm-up."""
        super().prepare(step)
        self.floor_now.fill_(self.floor * max(self.ramp(step) ** 2, 0.01))
        self.meta_rate.fill_(META_LEARNING_RATE * (1 - step.progress))
        return (self.is_meta(step), self.warmed_up(step)) if self.can_replay else None

    def kernel(self, step: Step) -> dict[str, Any]:
        tau, alpha = self.settings.tau, self.settings.alpha
        return {"tau": tau, "alpha": alpha, "floor": self.floor_now, "seed": step.seed}

    def self_labelling(self, logits: Tensor, guesses: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and its gradient."""
        if (kind := self.settings.self_labelling) == "threshold":
            return cross_entropy(logits, confident(guesses))
        with torch.enable_grad():
            loss = self.from_guesses(kind, logits := logits.detach().requires_grad_(), guesses)
        return loss.detach(), torch.autograd.grad(loss, logits)[0]

    def objective(
        self, logits: Tensor, guesses: Tensor | None, batch: Batch, step: Step
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The terms, and their pull on `logits`. `guesses` is None until the warm-up is over."""
        losses, pullback = gumbel_peer_vjp(logits, **batch.for_kernel, **self.kernel(step))
        pull = pullback(weights := self.vote_weights * batch.coverage)
        if guesses is None:
            return {"peer": weights @ losses, "self_labelling": logits.new_zeros(())}, pull
        (loss, gradient), weight = self.self_labelling(logits, guesses), self.settings.self_weight
        terms = {"peer": weights @ losses, "self_labelling": weight * loss}
        return terms, pull.add_(gradient, alpha=weight)

    def judge_gamma(self, clean: Pass, guesses: Tensor | None, batch: Batch, step: Step) -> None:
        """Weighs the votes anew, and leaves the gradient of equation 9 on the meta-network."""
        pool = Pool(batch, self.earlier)
        losses, _ = agreement(clean.output, batch, self.floor, step.seed)
        gamma, learn = self.meta(pool(losses)[0])
        per_vote, to_gamma = self.per_vote(gamma)
        self.vote_weights.copy_(per_vote)
        self.earlier.copy_(0.9 * pool.sums(losses))
        _, pull = self.objective(clean.output, guesses, batch, step)
        ahead, to_pull = look_ahead(clean, self.weights, pull, self.settings.learning_rate)
        losses, to_ahead = agreement(ahead, batch, self.floor, step.seed)
        pooled, to_losses = pool(losses)

        on_pooled, on_gamma = meta_gradients(pooled, gamma)
        direction = to_pull(to_ahead(to_losses(on_pooled)))
        slopes = gumbel_peer_slope(
            clean.output, direction=direction, **batch.for_kernel, **self.kernel(step)
        )
        learn(on_gamma + to_gamma(slopes * batch.coverage))

    @torch.no_grad()
    def from_votes(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        dropped, guesses = Pass(self.dropout(batch.features), self.weights), None
        if self.is_meta(step) or self.warmed_up(step):
            clean = Pass(batch.features, dropped.weights)
        if self.warmed_up(step):
            guesses = log_softmax(clean.output).exp_()
        if self.is_meta(step):
            self.judge_gamma(clean, guesses, batch, step)
            self.meta_optimiser.step(None, self.meta_rate)
        terms, pull = self.objective(dropped.output, guesses, batch, step)
        leave_gradients(self.weights, dropped.back(pull))
        return terms

    @torch.no_grad()
    def final_gamma(self) -> dict[str, float]:
        """From the losses over many votes, and not only the last batches'."""
        enough = min(5000 * self.votes.n_sources, 100_000)
        batch = self.batches.take(sample_rows(len(self.batches), enough))
        losses, _ = agreement(Pass(batch.features, self.weights).output, batch, self.floor, seed=0)
        gamma, _ = self.meta(Pool(batch, 0 * self.earlier)(losses)[0])
        return dict(zip(self.votes.names, gamma.tolist(), strict=True))
