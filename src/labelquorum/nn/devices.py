"""Chooses the device that trains."""

import torch

from labelquorum.errors import InputError


def resolve_device(device: str) -> str:
    from labelquorum.ops import _kernel

    usable = torch.cuda.is_available() and _kernel.has_cuda
    if device == "auto":
        return "cuda" if usable else "cpu"
    if device != "cpu" and not usable:
        raise InputError(
            f"device={device} needs a GPU, PyTorch for CUDA, and a kernel built by nvcc"
        )
    return device
