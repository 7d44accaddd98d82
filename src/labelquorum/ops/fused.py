"""The kernel as differentiable PyTorch functions. csrc/gumbel_peer_loss.h derives the gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from labelquorum.ops.call import Call, Seed, check_like, describe

Pullback = Callable[[Tensor], Tensor]  # from the gradient to a result, to that to an input


def gumbel_peer_loss(
    logits: Tensor,
    source_logits: Tensor,
    tau: float = 1.0,
    alpha: float = 1.0,
    floor: float | Tensor = 0.0,
    seed: Seed = 0,
    *,
    hard: bool = False,
    pairs: Tensor | None = None,
    n_sources: int | None = None,
) -> Tensor:
    """Return each source's peer loss (Silva et al., eq. 4) on Gumbel-Softmax samples of its votes.

    With `l = -log(softmax(logits) + floor)` and `z[i, m]` a sample of `source_logits[i, m]`,
    `losses[m]` is the mean of `z[i, m] . (l[i] - alpha * l[peer(i)])` over the rows that `m` voted
    on.

    Args:
        logits: (B, C) float32 or bfloat16, the classifier's output.
        source_logits: (B, M, C), or (V, C) with `pairs`. A vote of all -inf abstains.
        tau: the temperature of the samples.
        alpha: the weight of the peer term.
        floor: bounds the loss from below. A number, or one float32 on the tensors' device.
        seed: an int, or one int64 on the tensors' device. It fixes the noise and the peers.
        hard: one-hot samples, with straight-through gradients.
        pairs: (V, 2) int64, the row and the source of each sparse vote, in any order.
        n_sources: M, needed with `pairs`.

    Returns:
        (M,) float32 losses, 0 for a source with no vote. Gradients reach both inputs, once.
    """
    logits, source_logits = _widened(logits), _widened(source_logits)
    call = describe(
        source_logits,
        logits,
        tau=tau,
        alpha=alpha,
        floor=floor,
        seed=seed,
        hard=hard,
        pairs=pairs,
        n_sources=n_sources,
    )
    return _PeerLoss.apply(logits.contiguous(), source_logits.contiguous(), call)


def gumbel_peer_vjp(
    logits: Tensor, source_logits: Tensor, **settings: Any
) -> tuple[Tensor, Pullback]:
    """Run `gumbel_peer_loss` outside autograd. Return the losses, and their pullback to
    `logits`."""
    call = describe(source_logits, logits, **settings)
    logits, source_logits = logits.contiguous(), source_logits.contiguous()
    losses, state = _forward(logits, source_logits, call)

    def pullback(grad_losses: Tensor) -> Tensor:
        check_like("the gradient", grad_losses, losses)
        return _backward(logits, source_logits, call, state, grad_losses)

    return losses, pullback


def gumbel_peer_slope(
    logits: Tensor, source_logits: Tensor, direction: Tensor, **settings: Any
) -> Tensor:
    """Return the (M,) derivative of each `gumbel_peer_loss` as `logits` moves along `direction` (B,
    C).

    `settings` are those of the loss.
    """
    call = describe(source_logits, logits, **settings)
    check_like("direction", direction, logits)
    logits, source_logits = logits.contiguous(), source_logits.contiguous()
    return _forward(logits, source_logits, call, direction.contiguous())[0]


def gumbel_peer_gradient(
    logits: Tensor, source_logits: Tensor, weights: Tensor, **settings: Any
) -> Tensor:
    """Return the (B, C) gradient of `weights @ gumbel_peer_loss(...)` to `logits`.

    It is differentiable in the (M,) `weights` alone, which is all that a look-ahead update needs.
    """
    return _PeerGradient.apply(weights, logits.detach(), source_logits.detach(), settings)


def gumbel_softmax(
    source_logits: Tensor,
    tau: float = 1.0,
    seed: Seed = 0,
    *,
    hard: bool = False,
    pairs: Tensor | None = None,
) -> Tensor:
    """Return the samples that `gumbel_peer_loss` draws with these arguments. An abstention gives
    zeros."""
    source_logits = _widened(source_logits)
    call = describe(source_logits, None, tau=tau, seed=seed, hard=hard, pairs=pairs)
    return _Sample.apply(source_logits.contiguous(), call)


def gumbel_softmax_vjp(source_logits: Tensor, **settings: Any) -> tuple[Tensor, Pullback]:
    """Run `gumbel_softmax` outside autograd. Return the samples, and their pullback."""
    call, source_logits = describe(source_logits, None, **settings), source_logits.contiguous()
    return _sample(source_logits, call), partial(_sample_backward, source_logits, call)


def draws(
    seed: Seed, shape: tuple[int, int, int], device: torch.device | str = "cpu"
) -> tuple[Tensor, Tensor]:
    """Return what `seed` draws: (B, M, C) uniform `u`, with `-log(-log(u))` the noise, and (B,)
    peers."""
    uniforms = torch.empty(shape, dtype=torch.float32, device=device)
    peers = torch.empty(shape[0], dtype=torch.int32, device=device)
    call = describe(uniforms, None, seed=seed)
    call.launch("draws", uniforms, peers)
    return uniforms, peers.long()


def _widened(tensor: Tensor) -> Tensor:
    """Widen bfloat16, as the kernel computes in float32. Autograd gives bfloat16 input a bfloat16
    gradient."""
    return tensor.float() if getattr(tensor, "dtype", None) is torch.bfloat16 else tensor


def _forward(
    logits: Tensor, source_logits: Tensor, call: Call, tangent: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    state, losses = logits.new_empty(call.kernel.state_size()), logits.new_empty(call.n_sources)
    call.launch("loss", logits, source_logits, tangent, state, losses)
    return losses, state


def _backward(
    logits: Tensor,
    source_logits: Tensor,
    call: Call,
    state: Tensor,
    grad_losses: Tensor,
    grad_sources: Tensor | None = None,
) -> Tensor:
    grad_losses = grad_losses.contiguous()
    mass, grad_logits = torch.empty_like(logits), torch.empty_like(logits)
    tensors = (logits, source_logits, state, grad_losses, mass, grad_logits, grad_sources)
    call.launch("loss_backward", *tensors)
    return grad_logits


def _sample(source_logits: Tensor, call: Call) -> Tensor:
    samples = torch.empty_like(source_logits)
    call.launch("sample", source_logits, samples)
    return samples


def _sample_backward(source_logits: Tensor, call: Call, grad_samples: Tensor) -> Tensor:
    check_like("the gradient", grad_samples, source_logits)
    tensors = (source_logits, grad_samples.contiguous(), torch.empty_like(source_logits))
    call.launch("sample_backward", *tensors)
    return tensors[-1]


class _PeerLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, source_logits: Tensor, call: Call) -> Tensor:
        losses, state = _forward(logits, source_logits, call)
        ctx.call = call
        ctx.save_for_backward(logits, source_logits, state)
        return losses

    @staticmethod
    def backward(ctx: Any, grad_losses: Tensor) -> tuple[Tensor, Tensor | None, None]:
        _refuse_second_derivative()
        logits, source_logits, state = ctx.saved_tensors
        grad_sources = torch.empty_like(source_logits) if ctx.needs_input_grad[1] else None
        grad_logits = _backward(logits, source_logits, ctx.call, state, grad_losses, grad_sources)
        return grad_logits, grad_sources, None


class _PeerGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weights: Tensor, logits: Tensor, source_logits: Tensor, settings: dict[str, Any]
    ) -> Tensor:
        ctx.slope = partial(gumbel_peer_slope, logits, source_logits, **settings)
        return gumbel_peer_vjp(logits, source_logits, **settings)[1](weights)

    @staticmethod
    def backward(ctx: Any, direction: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.slope(direction), None, None, None


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, source_logits: Tensor, call: Call) -> Tensor:
        ctx.call = call
        ctx.save_for_backward(source_logits)
        return _sample(source_logits, call)

    @staticmethod
    def backward(ctx: Any, grad_samples: Tensor) -> tuple[Tensor, None]:
        _refuse_second_derivative()
        (source_logits,) = ctx.saved_tensors
        return _sample_backward(source_logits, ctx.call, grad_samples), None


def _refuse_second_derivative() -> None:
    """Gradients are on inside a backward pass only under `create_graph=True`."""
    if torch.is_grad_enabled():
        raise RuntimeError("the fused kernel has no second derivative; see gumbel_peer_slope")
