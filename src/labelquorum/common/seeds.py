"""Seeds that make a run repeatable."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def derive_seed(seed: int, name: str) -> int:
    """Return a seed of its own for each part, so that no part depends on which others ran before
    it."""
    return zlib.crc32(f"{seed}/{name}".encode())


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed PyTorch, and give the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=[] if device == "cpu" else [device]):
        torch.manual_seed(seed)
        yield
