"""Kernel ridge regression on labels. Its leave-one-out scores come at no further cost."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize

BALANCE = 0.7  # an example is held to its label in proportion to its class's size to minus this


@dataclass(frozen=True)
class Ridge:
    """Scores a dense view by its distances to the stored examples."""

    view: str
    examples: np.ndarray  # (n, D)
    scale: float  # the mean squared distance between two examples
    coefficients: np.ndarray  # (n, C)

    @classmethod
    def fit(
        cls, view: str, examples: np.ndarray, targets: np.ndarray, noise: float
    ) -> tuple[Ridge, np.ndarray]:
        """Fit to (n, C) class probabilities. Also return each example's leave-one-out scores."""
        scale = 2 * float(examples.var(0).sum()) or 1.0
        coefficients, left_out = _solve(_kernel(examples, examples, scale), targets, noise)
        return cls(view, examples, scale, coefficients), left_out

    def scores(self, rows: np.ndarray) -> np.ndarray:
        blocks = np.array_split(rows, len(rows) // 1024 + 1)
        coefficients = torch.from_numpy(self.coefficients)
        scores = [_kernel(block, self.examples, self.scale) @ coefficients for block in blocks]
        return torch.cat(scores).numpy()


@dataclass(frozen=True)
class SparseRidge:
    """Scores counts of words or characters, by the cosine of their TF-IDF to the examples'."""

    view: str
    idf: sp.csr_array  # (1, W), as most terms do not occur
    examples: sp.csr_array  # (n, W)
    coefficients: np.ndarray  # (n, C)

    @classmethod
    def fit(
        cls, view: str, counts: sp.csr_array, rows: np.ndarray, targets: np.ndarray, noise: float
    ) -> tuple[SparseRidge, np.ndarray]:
        """Fit as `Ridge` does, on `rows`. All the `counts` show how rare each term is."""
        holders = np.bincount(counts.indices, minlength=counts.shape[1])
        idf = np.where(holders > 1, 1 + np.log(counts.shape[0] / holders.clip(1)), 0).astype("f4")
        examples = _tf_idf(counts[rows], idf)
        cosines = torch.from_numpy((examples @ examples.T).toarray())
        coefficients, left_out = _solve(cosines, targets, noise)
        return cls(view, sp.csr_array(idf[None]), examples, coefficients), left_out

    def scores(self, counts: sp.csr_array) -> np.ndarray:
        used = np.unique(self.examples.indices)
        return _tf_idf(counts, self.idf.toarray()[0])[:, used] @ (
            self.examples[:, used].T @ self.coefficients
        )


def _tf_idf(counts: sp.csr_array, idf: np.ndarray) -> sp.csr_array:
    return sp.csr_array(normalize(counts @ sp.diags_array(idf)))


def _kernel(rows: np.ndarray, examples: np.ndarray, scale: float) -> torch.Tensor:
    """Return the rational quadratic kernel, which mixes Gaussian kernels of all widths."""
    first, second = torch.from_numpy(rows), torch.from_numpy(examples)
    distances = torch.addmm(second.square().sum(1), first, second.T, alpha=-2)
    distances += first.square().sum(1, keepdim=True)
    return distances.clamp_(min=0).div_(scale).add_(1).reciprocal_().square_()


def _solve(kernel: torch.Tensor, targets: np.ndarray, noise: float) -> tuple[np.ndarray, ...]:
    """Return the coefficients, and the scores of each example by a fit that leaves it out."""
    sizes = targets.sum(0)
    relative_sizes = targets @ sizes * np.count_nonzero(sizes) / len(targets)
    kernel.diagonal().add_(torch.from_numpy(noise * relative_sizes**BALANCE))
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel.double())).numpy()
    centred = targets - 1 / targets.shape[1]
    coefficients = inverse @ centred
    left_out = centred - coefficients / inverse.diagonal()[:, None]
    return coefficients.astype(np.float32), left_out.astype(np.float32)
