"""Checks tensors and describes them to the kernel, which trusts every address it is given."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from labelquorum.ops import _kernel

Seed = int | Tensor


@dataclass(slots=True)
class Call:
    """The kernel's description of a call, and the tensors that it points into."""

    kernel: _kernel.Call
    n_sources: int
    borrowed: list[Tensor]
    card: int  # the index of the GPU, or -1

    def launch(self, operation: str, *tensors: Tensor | None) -> None:
        addresses = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
        if self.card < 0:
            getattr(self.kernel, operation)(*addresses)
            return
        with torch.cuda.device(self.card):  # unlike CUDA's own, this leaves other cards asleep
            getattr(self.kernel, operation)(*addresses)


def check_floats(name: str, tensor: Tensor, shape: str, like: Tensor | None = None) -> None:
    """Require a float32 tensor with an axis per letter in `shape`, on the device of `like`."""
    if not isinstance(tensor, Tensor) or tensor.dtype != torch.float32:
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"{name} must be a float32 tensor, not {found}")
    if tensor.dim() != len(shape) or tensor.shape[-1] == 0:
        raise ValueError(f"{name} must have shape ({', '.join(shape)}), not {tuple(tensor.shape)}")
    if like is not None and tensor.device != like.device:
        raise ValueError(f"{name} is on {tensor.device}, the other input on {like.device}")


def check_like(name: str, tensor: Tensor, like: Tensor) -> None:
    if (tensor.shape, tensor.dtype, tensor.device) != (like.shape, like.dtype, like.device):
        raise ValueError(f"{name} must be float32 of shape {tuple(like.shape)} on {like.device}")


def describe(
    source_logits: Tensor,
    logits: Tensor | None,
    *,
    tau: float = 1.0,
    alpha: float = 1.0,
    floor: float | Tensor = 0.0,
    seed: Seed = 0,
    hard: bool = False,
    pairs: Tensor | None = None,
    n_sources: int | None = None,
) -> Call:
    """Check the arguments of a loss or, without `logits`, of plain sampling."""
    check_floats("source_logits", source_logits, "BMC" if pairs is None else "VC")
    device, shape = source_logits.device, source_logits.shape
    n_rows, n_votes = (shape[0], shape[0] * shape[1]) if pairs is None else (0, shape[0])
    if pairs is None:
        n_sources = shape[1]
    if logits is not None:
        check_floats("logits", logits, "BC", source_logits)
        if logits.shape[1] != shape[-1] or (pairs is None and logits.shape[0] != n_rows):
            raise ValueError(
                f"logits {tuple(logits.shape)} and source_logits {tuple(shape)} differ"
            )
        if n_sources is None:
            raise ValueError("pairs needs n_sources")
        n_rows = logits.shape[0]

    borrowed: list[Tensor] = []

    def number_or_address(name: str, value: Any, dtype: torch.dtype) -> tuple[Any, int]:
        if not isinstance(value, Tensor):
            return value, 0
        if value.dtype != dtype or value.numel() != 1 or value.device != device:
            raise TypeError(f"{name} must be a number, or one {dtype} on {device}")
        borrowed.append(value.clone())  # the caller may change it before the backward pass
        return 0, borrowed[-1].data_ptr()

    seed, seed_at = number_or_address("seed", seed, torch.int64)
    floor, floor_at = number_or_address("floor", floor, torch.float32)
    if not (0 < tau < math.inf and 0 <= floor < math.inf and math.isfinite(alpha)):
        raise ValueError(
            f"need finite tau > 0, floor >= 0 and alpha; got {tau=}, {floor=}, {alpha=}"
        )

    if source_logits.is_cuda:
        place = (device.index, torch.cuda.current_stream(device).cuda_stream, 1)
    elif source_logits.is_cpu:
        place = (-1, 0, torch.get_num_threads())
    else:
        raise ValueError(f"the kernel runs on cpu and cuda, not on {device}")

    n_sources = n_sources or 0
    sizes = (n_rows, n_sources, n_votes, shape[-1])
    if max(sizes[:3]) >= 2**30 or shape[-1] >= 2**23:
        raise ValueError("one call takes under 2^30 rows, sources and votes, and 2^23 classes")
    kernel = _kernel.Call(
        *sizes, tau, alpha, floor, floor_at, hard, int(seed) % 2**64, seed_at, *place
    )
    if pairs is not None:
        if pairs.dtype != torch.int64 or pairs.shape != (n_votes, 2) or pairs.device != device:
            raise ValueError(f"pairs must be int64 of shape ({n_votes}, 2) on {device}")
        # An empty tensor's address is null, which would read as dense votes.
        index = [pairs.contiguous() if n_votes else pairs.new_zeros(1, 2)]
        if logits is not None:
            by_row, row_starts = _group(pairs[:, 0], n_rows, "row")
            by_source, source_starts = _group(pairs[:, 1], n_sources, "source")
            places = torch.empty_like(by_source)
            places[by_source] = torch.arange(n_votes, device=device)
            index += [by_row, row_starts, places, source_starts]
        kernel.make_sparse(*(tensor.data_ptr() for tensor in index), *[0] * (5 - len(index)))
        borrowed += index
    return Call(kernel, n_sources, borrowed, card=place[0])


def _group(keys: Tensor, n: int, name: str) -> tuple[Tensor, Tensor]:
    """Return the order that sorts `keys`, and where each of 0 .. n starts in it."""
    keys, order = keys.contiguous().sort(stable=True)
    starts = torch.searchsorted(keys, torch.arange(n + 1, device=keys.device))
    # Raises at once on the CPU; on a GPU it does not make the host wait.
    torch._assert_async(starts[-1] - starts[0] == len(keys), f"pairs holds a {name} out of range")
    return order, starts
