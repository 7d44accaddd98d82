"""Gradients without autograd, whose bookkeeping takes longer than a small batch's arithmetic.

A pull is the gradient of the loss to some tensor. A pullback is the function that takes the pull on
a result to the pull on what it was made from. The tests compare each with autograd's.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from labelquorum.nn.precision import prefers_bfloat16

_where_active = torch.ops.aten.threshold_backward.default


class Pass:
    """Rows on their way through a linear layer, a ReLU and another, in bfloat16 where that pays.

    `weights` are each layer's weight and bias.
    """

    def __init__(self, rows: Tensor, weights: Sequence[Tensor]) -> None:
        dtype = torch.bfloat16 if prefers_bfloat16(rows, weights[1].shape[0]) else torch.float32
        self.rows, *self.weights = (tensor.to(dtype) for tensor in (rows, *weights))
        first, first_bias, last, last_bias = self.weights
        self.hidden = (self.rows @ first.T).add_(first_bias).relu_()
        self.output = (self.hidden @ last.T).float().add_(last_bias)

    def back(self, pull: Tensor) -> list[Tensor]:
        """The gradients of the weights, from the pull on the output."""
        narrow = pull.to(self.rows.dtype)
        self.inner = _where_active(narrow @ self.weights[2], self.hidden, 0)
        return [self.inner.T @ self.rows, self.inner.sum(0), narrow.T @ self.hidden, pull.sum(0)]

    def pull_on_rows(self) -> Tensor:
        """After `back`."""
        return (self.inner @ self.weights[0]).float()

    def slope(self, direction: Sequence[Tensor]) -> Tensor:
        """How the output moves as the weights move along a `direction` that `back` gave."""
        first, first_bias, last, last_bias = direction
        moved = _where_active((self.rows @ first.T).add_(first_bias), self.hidden, 0)
        return (moved @ self.weights[2].T).addmm_(self.hidden, last.T).float().add_(last_bias)


def leave_gradients(parameters: Iterable[Tensor], gradients: Iterable[Tensor]) -> None:
    """For the optimiser. Autograd adds those of any other terms."""
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.float()


def log_softmax(logits: Tensor) -> Tensor:
    """Of each row. PyTorch is up to ten times as fast down the columns, if rows are short."""
    return logits.T.log_softmax(0).T if logits.shape[1] < 32 else logits.log_softmax(1)


def cross_entropy(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The mean over the rows, and its gradient. A row of `targets` may be all zeros."""
    log_p, shares = log_softmax(logits), targets / -logits.shape[0]
    return (shares * log_p).sum(), shares.addcmul_(log_p.exp_(), shares.sum(1, True), value=-1)
