"""Chooses the device. A GPU is used only once it has shown that it works."""

import logging
from collections.abc import Callable
from functools import cache

import torch

from labelquorum.common.cluster import asked_of_worker
from labelquorum.errors import InputError, one_line

log = logging.getLogger(__name__)


def resolve_device(device: str) -> str:
    """Return the device for encoders and sources, which need only PyTorch."""
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return "cpu"
    return _tried(device, _check_pytorch, "PyTorch")


def training_device(device: str) -> str:
    """Return the device for IDNC and CCNC, which need the kernel and CUDA graphs too."""
    if resolve_device(device) == "cpu":
        return "cpu"
    from labelquorum.nn.self_check import check_training

    return _tried(device, check_training, "Training")


def own_device(device: str) -> str:
    """Return `device`, or on a Dask worker what the run's parameter means on that machine."""
    asked = asked_of_worker.get()
    return resolve_device(asked) if asked else device


@cache
def _tried(device: str, check: Callable[[str], None], what: str) -> str:
    """Return the GPU if it passes `check`. If not, `auto` is the CPU, and a named GPU an error."""
    card = "cuda" if device == "auto" else device
    try:
        check(card)
    except (RuntimeError, AssertionError) as error:
        cause = f"{what} cannot use the GPU: {one_line(error)}"
        if device != "auto":
            raise InputError(f"device={device}: {cause}") from error
        log.warning("%s. It runs on the CPU instead.", cause.rstrip("."))
        return "cpu"
    return card


def _check_pytorch(card: str) -> None:
    if not torch.cuda.is_available():
        raise RuntimeError("it needs a GPU, its driver, and PyTorch for CUDA")
    torch.ones(1, device=card).item()  # fails where PyTorch has no code for the card
