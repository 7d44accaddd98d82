"""Projections, nearest neighbours and diffusion, on rows of float32."""

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils.extmath import randomized_svd
from torch.nn import functional as F

MAX_CANDIDATES = 30_000  # rows searched for neighbours, so that the search is linear in N


def unit(rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-12)
    return np.divide(rows, lengths[:, None], out=out)


def root_mean_square(rows: np.ndarray, among: np.ndarray | slice = slice(None)) -> float:
    """Return the root mean square of the rows `among`, or 1 if they are all 0."""
    return float(np.sqrt(np.einsum("ij,ij->i", rows, rows)[among].mean() / rows.shape[1])) or 1.0


def one_hot(labels: np.ndarray, width: int) -> np.ndarray:
    """Return (N, width) one-hot rows, with a row of zeros for a label of -1."""
    return (labels[:, None] == np.arange(width)).astype(np.float32)


def shares(rows: np.ndarray) -> np.ndarray:
    """Return rows scaled to sum to 1. A row of zeros stays as it is."""
    return rows / np.maximum(rows.sum(-1, keepdims=True), 1e-30)


def kappa(first: np.ndarray, second: np.ndarray) -> float:
    """Return Cohen's kappa of two (N,) labellings: 0 for chance agreement, and 1 for full."""
    width = max(first.max(), second.max()) + 1
    chance = np.bincount(first, None, width) @ np.bincount(second, None, width) / len(first) ** 2
    return float(((first == second).mean() - chance) / max(1 - chance, 1e-9))


def sample_rows(n: int, limit: int, seed: int = 0) -> np.ndarray:
    """Return all of 0 .. n - 1, or a sorted random `limit` of them."""
    if n <= limit:
        return np.arange(n)
    return np.sort(np.random.default_rng(seed).choice(n, limit, replace=False))


def main_axes(rows: np.ndarray | sp.csr_array, width: int) -> np.ndarray:
    """Return the (D, at most `width`) leading right singular vectors."""
    rows = rows[sample_rows(rows.shape[0], 50_000)]
    axes = randomized_svd(rows, min(width, *rows.shape), n_iter=4, random_state=0)[2]
    return np.ascontiguousarray(axes.T, dtype=np.float32)


def compress(rows: np.ndarray, width: int) -> np.ndarray:
    """Return the leading principal components."""
    centred = rows - rows.mean(0)
    return centred @ main_axes(centred, width)


def nearest(queries: np.ndarray, candidates: np.ndarray, k: int) -> np.ndarray:
    """Return each query's k nearest candidates by Euclidean distance, nearest first."""
    pool = torch.from_numpy(candidates)
    offsets = -0.5 * pool.square().sum(1)
    blocks = torch.from_numpy(queries).split(512)
    return torch.cat([torch.addmm(offsets, b, pool.T).topk(k).indices for b in blocks]).numpy()


def neighbours(rows: np.ndarray, k: int) -> np.ndarray:
    """Return each row's k nearest other rows, nearest first."""
    pool = sample_rows(len(rows), MAX_CANDIDATES)
    found = pool[nearest(rows, rows[pool], k + 1)]
    itself_last = np.argsort(found == np.arange(len(rows))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, itself_last[:, :k], 1)


def as_graph(found: np.ndarray) -> sp.csr_array:
    """Return a symmetric (N, N) graph, from each row's (N, k) neighbours."""
    n, k = found.shape
    graph = sp.csr_array(
        (np.ones(n * k, np.float32), (np.repeat(np.arange(n), k), found.ravel())), (n, n)
    )
    return (graph + graph.T) / 2


def with_loops(graph: sp.csr_array) -> sp.csr_array:
    return graph + sp.eye_array(graph.shape[0], dtype=np.float32, format="csr")


def diffusion(graph: sp.csr_array) -> sp.csr_array:
    """Return D^-1/2 (A + I) D^-1/2: one step of averaging over neighbours."""
    graph = with_loops(graph)
    scale = sp.diags_array(graph.sum(1) ** -0.5)
    return (scale @ graph @ scale).tocsr().astype(np.float32)


def smooth(rows: np.ndarray, step: sp.csr_array, hops: int, own: float = 0.05) -> np.ndarray:
    """Return the mean of 1 to `hops` diffusion steps, with a share `own` of the rows themselves."""
    total, current = np.zeros_like(rows), torch.tensor(rows, dtype=torch.float32).contiguous()
    columns, starts, weights = map(torch.from_numpy, (step.indices, step.indptr[:-1], step.data))
    for _ in range(hops):  # a bag of embeddings is a sparse product, and far faster than SciPy's
        current = F.embedding_bag(columns, current, starts, mode="sum", per_sample_weights=weights)
        total += current.numpy()
    return (1 - own) / hops * total + own * rows
