import numpy as np
import pytest
import torch
from scipy import stats

from labelquorum.ops import draws, gumbel_softmax

ON_THE_FASTEST_CPU_PATH = draws(11, (300, 3, 37))


def test_draws_are_the_same_on_every_device(device):
    for drawn, expected in zip(
        draws(11, (300, 3, 37), device), ON_THE_FASTEST_CPU_PATH, strict=True
    ):
        assert torch.equal(drawn.cpu(), expected)


def test_uniforms_are_uniform_and_independent():
    uniforms = torch.stack([draws(seed, (4000, 3, 8))[0] for seed in range(3)]).numpy()
    assert 0 < uniforms.min() < uniforms.max() < 1
    assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 0.001
    for axis in range(4):  # neighbouring seeds, rows, sources and classes
        cells = (np.moveaxis(uniforms, axis, 0) * 10).astype(int)
        counts = np.bincount((10 * cells[:-1] + cells[1:]).ravel())
        assert stats.chisquare(counts).pvalue > 0.001


def test_hard_samples_follow_the_softmax(device):
    p = torch.tensor([0.5, 0.3, 0.15, 0.04, 0.009, 0.001], dtype=torch.float64)
    samples = gumbel_softmax(p.log().float().to(device).expand(50_000, 2, 6), 0.4, hard=True)
    assert torch.equal(samples.sum(-1), torch.ones_like(samples[..., 0]))
    assert stats.chisquare(samples.sum((0, 1)).cpu().double(), 100_000 * p).pvalue > 0.001


def test_soft_samples_follow_the_concrete_distribution(device):
    """For two classes, tau * logit(z) is logistic around the difference of the logits."""
    samples = gumbel_softmax(torch.tensor([1.0, 0.0], device=device).expand(50_000, 1, 2), 2.0)
    spread = 2.0 * (samples[:, 0, 0] / samples[:, 0, 1]).log().cpu()
    assert stats.kstest(spread, stats.logistic(loc=1).cdf).pvalue > 0.001


@pytest.mark.parametrize("n", [1, 2, 3, 5, 128, 256, 257, 1000, 70_000])
def test_peers_are_a_permutation_without_fixed_points(device, n):
    for seed in range(5):
        peers = draws(seed, (n, 1, 1), device)[1].cpu()
        assert torch.equal(peers.sort().values, torch.arange(n))
        assert n == 1 or not (peers == torch.arange(n)).any()


@pytest.mark.parametrize("n", [3, 10, 128, 300])
def test_every_other_row_is_as_likely_a_peer(n):
    counts = np.zeros((n, n))
    for seed in range(3000):
        counts[np.arange(n), draws(seed, (n, 1, 1))[1]] += 1
    expected = 3000 / (n - 1)
    assert ((counts[~np.eye(n, dtype=bool)] - expected) ** 2 / expected).mean() < 1 + 8 / n
