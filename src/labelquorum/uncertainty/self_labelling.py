"""Losses on the classifier's own guesses, from bold to cautious.

A guess is made from the whole features, and the logits that must live up to it under dropout.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from labelquorum.uncertainty import credal
from labelquorum.uncertainty.losses import optimistic

Kind = Literal["hard", "threshold", "credal", "conformal"]

THRESHOLD = 0.95
MEMORY = 0.9  # of the running mean of the guesses


def confident(guesses: Tensor) -> Tensor:
    """Return one-hot pseudo-labels where the guess is confident, as in FixMatch, and zeros
    elsewhere."""
    return guesses.clone().ge_(THRESHOLD)


@dataclass
class CredalGuesses:
    """Credal self-supervised learning (Lienen and Hüllermeier, 2021): a guess becomes a relaxed
    label, as wide as the guess is unsure. A class that is guessed more often than the labels lead
    one to expect counts as less sure."""

    expected: Tensor  # (C,) class shares
    seen: Tensor

    def __call__(self, logits: Tensor, guesses: Tensor) -> Tensor:
        self.seen = MEMORY * self.seen + (1 - MEMORY) * guesses.mean(0)
        aligned = F.normalize(guesses * self.expected / (self.seen + 1e-6), p=1)
        confidence, labels = aligned.max(1)
        return optimistic(logits, credal.relaxed(labels, logits.shape[1], 1 - confidence[:, None]))


def conformal(logits: Tensor, guesses: Tensor, conformity: Tensor) -> Tensor:
    """Apply the conformal form of credal guesses (Lienen, Demir and Hüllermeier, 2022): each class
    is as possible as its p-value among `conformity`, the probabilities of labels that did not
    train."""
    p_values = 1 + torch.searchsorted(conformity.sort().values, guesses, right=True)
    return optimistic(logits, credal.Possibility(p_values / p_values.amax(1, keepdim=True)))
