"""Matrix products in bfloat16 are far faster on a CPU that has them, and far slower elsewhere."""

from functools import cache

import torch
from torch import Tensor

LARGE = 2**22  # multiplications, from which a product outweighs the casts around it


@cache
def has_bfloat16(device: str) -> bool:
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def gpu_has_bfloat16(device: str) -> bool:
    major, _ = torch.cuda.get_device_capability(device)
    return major >= 8


def prefers_bfloat16(left: Tensor, columns: int) -> bool:
    """Tell whether to multiply `left` in bfloat16 by a matrix of that many columns."""
    return left.is_cpu and left.numel() * columns >= LARGE and has_bfloat16("cpu")
