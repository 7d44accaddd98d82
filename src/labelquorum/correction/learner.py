"""Trains the classifier. A method says how it learns from votes; gold, candidates and items with no
label count the same under every method."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel

from labelquorum.common.geometry import shares
from labelquorum.correction.batch import Batch, Batches
from labelquorum.data.candidates import Candidates
from labelquorum.data.evidence import Evidence
from labelquorum.nn.classifier import Classifier
from labelquorum.nn.layers import mlp
from labelquorum.nn.training import Schedule, Step, train
from labelquorum.uncertainty import credal
from labelquorum.uncertainty.losses import LOSSES, averaged, optimistic
from labelquorum.uncertainty.self_labelling import CredalGuesses, Kind, confident, conformal

GOLD_BATCH = 64
GOLD_WORTH = 5  # voted items that a gold label counts as, until gold weighs as much as all votes
MAX_WITHHELD = 256
AVERAGED_START = 0.1  # the share of training before the optimistic loss, which would fix a guess


@dataclass(frozen=True)
class LearnerSettings(Schedule):
    epochs: float = 10.0
    min_steps: int = 400
    batch_size: int = 256
    learning_rate: float = 0.002
    weight_decay: float = 0.01
    hidden: int = 256
    dropout: float = 0.5
    warm_up: float = 0.3
    self_labelling: Kind = "threshold"
    self_weight: float = 0.3
    unvoted_labelling: Kind | Literal["auto", "none"] = "auto"
    unvoted_weight: float = 1.0
    gold_loss: Literal["hard", "smoothing", "relaxation"] = "hard"
    gold_slack: float = 0.1
    candidate_loss: Literal["optimistic", "pessimistic", "averaged"] = "optimistic"
    candidate_learning_rate: float = 0.01
    candidate_weight_decay: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("from 0 to 1", lambda x: 0 <= x <= 1, "warm_up")
        self.require("from 0 to under 1", lambda x: 0 <= x < 1, "dropout", "gold_slack")
        self.require(
            "at least 0",
            lambda x: x >= 0,
            "self_weight",
            "unvoted_weight",
            "candidate_weight_decay",
        )
        self.require("above 0", lambda x: x > 0, "hidden", "candidate_learning_rate")


class Learner:
    """The state of one training run. By itself it is cross-entropy on every vote."""

    def __init__(self, features: Tensor, evidence: Evidence, settings: LearnerSettings) -> None:
        self.features, self.settings, self.device = features, settings, str(features.device)
        if "conformal" in (settings.self_labelling, settings.unvoted_labelling):
            evidence = self._withhold(evidence)
        self.votes, self.candidates = evidence.votes, evidence.candidates
        self.batches, self.network = Batches(features, self.votes), self.new_network()
        self.without_dropout = self.network[1:]
        self.trained = nn.ModuleList([self.network])
        self.average = AveragedModel(self.network)
        self.gold = self.tensor(evidence.gold)
        self.gold_items = self.tensor(np.flatnonzero(evidence.gold >= 0))
        tally = evidence.tally()
        self.unvoted = self.tensor(np.flatnonzero(evidence.fitted & ~tally.any(1)))
        self.unvoted_kind = settings.unvoted_labelling if len(self.unvoted) else "none"
        if self.unvoted_kind == "auto":  # beside votes it measured worse than none
            self.unvoted_kind = "none" if len(self.votes.item) else "credal"
        expected = self.tensor(shares(tally.sum(0) + 1))
        self.credal_guesses = CredalGuesses(expected, expected)

    def _withhold(self, evidence: Evidence) -> Evidence:
        """Set aside a quarter of the gold, or else of the labelled items, to give the p-values."""
        tally = evidence.tally()
        items = np.flatnonzero(evidence.gold >= 0 if evidence.gold.max() >= 0 else tally.any(1))
        items = items[torch.randperm(len(items))[: min(len(items) // 4, MAX_WITHHELD)].numpy()]
        self.withheld = self.features[items], self.tensor(tally[items].argmax(1))
        return evidence.without(items)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def new_network(self) -> nn.Sequential:
        sizes = self.features.shape[1], self.settings.hidden, self.votes.n_classes
        return mlp(*sizes, self.settings.dropout).to(self.device)

    def warmed_up(self, step: Step) -> bool:
        return step.progress >= self.settings.warm_up

    def ramp(self, step: Step) -> float:
        """Return a factor that rises from 0 to 1 over the warm-up."""
        return 1 if self.warmed_up(step) else step.progress / self.settings.warm_up

    @torch.no_grad()
    def guess(self, features: Tensor) -> Tensor:
        """Return probabilities without dropout."""
        return self.without_dropout(features).softmax(1)

    def from_votes(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        """Return the terms of the loss that a batch of voted items gives."""
        logits = self.network(batch.features)[batch.pairs[:, 0]]
        return {"votes": F.cross_entropy(logits, batch.log_votes.exp())}

    def from_guesses(self, kind: str, logits: Tensor, guesses: Tensor) -> Tensor:
        if kind == "hard":
            return F.cross_entropy(logits, logits.argmax(1))
        if kind == "threshold":
            return F.cross_entropy(logits, confident(guesses))
        if kind == "credal":
            return self.credal_guesses(logits, guesses)
        withheld, labels = self.withheld
        conformity = self.guess(withheld).gather(1, labels[:, None])[:, 0]
        return conformal(logits, guesses, conformity)

    def from_unvoted(self, step: Step) -> Tensor:
        if not self.warmed_up(step):
            return self.features.new_zeros(())
        features = self.features[_draw(self.unvoted, self.settings.batch_size)]
        loss = self.from_guesses(self.unvoted_kind, self.network(features), self.guess(features))
        return self.settings.unvoted_weight * loss

    def from_gold(self) -> Tensor:
        count = max(GOLD_BATCH, min(len(self.gold_items) // 8, self.settings.batch_size))
        items, slack = _draw(self.gold_items, count), self.settings.gold_slack
        logits = self.network(self.features.index_select(0, items))
        labels = self.gold.index_select(0, items)
        if self.settings.gold_loss == "relaxation":
            return optimistic(logits, credal.relaxed(labels, logits.shape[1], slack))
        smoothing = slack * (self.settings.gold_loss == "smoothing")
        return F.cross_entropy(logits, labels, label_smoothing=smoothing)

    def from_candidates(self, candidates: Candidates, step: Step) -> Tensor:
        count = len(candidates.item)
        rows = torch.randint(count, (self.settings.batch(count),)).numpy()
        logits = self.network(self.features[candidates.item[rows]])
        loss = LOSSES[self.settings.candidate_loss]
        if loss is optimistic and step.progress < AVERAGED_START:
            loss = averaged
        return loss(logits, candidates.labels(rows, self.device))

    def prepare(self, step: Step) -> Hashable:
        if step.progress >= 0.5 and step.index % 10 == 0:
            self.average.update_parameters(self.network)
        return None

    def loss(self, step: Step) -> dict[str, Tensor]:
        terms = {}
        if len(self.batches):
            terms = self.from_votes(self.batches.take(step.rows), step)
        if len(self.gold_items):
            weight = min(1, GOLD_WORTH * len(self.gold_items) / max(1, len(self.batches)))
            terms["gold"] = weight * self.from_gold()
        if self.candidates:
            terms["candidates"] = self.from_candidates(self.candidates, step)
        if self.unvoted_kind != "none":
            terms["unvoted"] = self.from_unvoted(step)
        return {"loss": reduce(torch.add, terms.values()), **terms}

    def fit(self, name: str) -> tuple[Classifier, pd.DataFrame]:
        """Train. Return the mean of the weights over the second half of training, and the loss
        curves."""
        schedule = self.settings
        others = max(len(self.gold_items), len(self.candidates.item) if self.candidates else 0)
        schedule = replace(schedule, min_steps=schedule.steps(others))
        if self.candidates and not len(self.votes.item):
            rate, decay = schedule.candidate_learning_rate, schedule.candidate_weight_decay
            schedule = replace(schedule, learning_rate=rate, weight_decay=decay)
        curves = train(
            name, self.trained, self.loss, len(self.votes.voted), schedule, prepare=self.prepare
        )
        self.average.update_parameters(self.network)
        return Classifier.of(self.average.module), curves

    def final_gamma(self) -> dict[str, float]:
        """Return each source's gamma, if the method has one."""
        return {}


def _draw(items: Tensor, count: int) -> Tensor:
    return items.index_select(0, torch.randint(len(items), (count,), device=items.device))
