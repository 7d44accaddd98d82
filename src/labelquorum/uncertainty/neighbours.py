"""Measures how far items lie from the fitted ones, for the class `other` and for drift."""

import numpy as np
import torch

NEIGHBOURS = 5
SAME = 1e-3  # of the points' mean squared length: a squared distance under it is rounding
BLOCK_ROWS = 1024


def nearest_others(
    points: np.ndarray, fitted: np.ndarray, k: int = NEIGHBOURS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (N, k) squared distances to the nearest `fitted` points, and their rows.

    A point that is among the fitted ones passes over itself. The third result is its (N,) row
    there, or -1. With too few fitted points, k is smaller.
    """
    pool, k = torch.from_numpy(fitted), min(k, len(fitted) - 1)
    squares, found = pool.square().sum(1), []
    for block in torch.from_numpy(points).split(BLOCK_ROWS):
        nearest = torch.addmm(squares, block, pool.T, alpha=-2).topk(k + 1, largest=False)
        found.append((nearest.values + block.square().sum(1, keepdim=True), nearest.indices))
    distances, rows = (torch.cat(parts).numpy() for parts in zip(*found, strict=True))
    is_fitted = distances[:, 0] <= SAME * float(squares.mean())
    kept = np.arange(k) + is_fitted[:, None]
    return (
        np.take_along_axis(distances, kept, 1).clip(0),
        np.take_along_axis(rows, kept, 1),
        np.where(is_fitted, rows[:, 0], -1),
    )
