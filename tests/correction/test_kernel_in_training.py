"""IDNC and CCNC train the same through the fused kernel as through its plain reference."""

import numpy as np
import pytest
import torch
from planted import blobs, flipped, votes_of
from torch.testing import assert_close

from labelquorum.common.seeds import seeded
from labelquorum.correction import ccnc, gamma
from labelquorum.correction.batch import Batches
from labelquorum.correction.idnc import Idnc, IdncSettings
from labelquorum.data.evidence import Evidence
from labelquorum.nn.training import Step
from labelquorum.ops import draws, reference

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()
pytestmark = pytest.mark.parametrize("device", DEVICES)
STEP = Step(np.arange(0), 0, 0.9, 3)


def problem(n_sources, abstain, device):
    features, truth = blobs([20, 20, 24], gap=3)
    rates = np.resize([0.1, 0.3, 0.4], n_sources)
    votes = votes_of(3, **{f"s{k}": flipped(truth, rate, seed=k) for k, rate in enumerate(rates)})
    kept = np.random.default_rng(0).random(len(votes.item)) >= abstain
    return torch.from_numpy(features).to(device), votes.where(kept)


def plain_loss(logits, source_logits, seed, pairs=None, n_sources=None, floor=0.0, **settings):
    if pairs is not None:
        silent = source_logits.new_full((len(logits), n_sources, 3), -torch.inf)
        source_logits = silent.index_put(pairs.unbind(1), source_logits)
    drawn = draws(seed, source_logits.shape, logits.device)
    return reference.gumbel_peer_loss(logits, source_logits, *drawn, floor=float(floor), **settings)


def plain_gradient(logits, weights, **arguments):
    logits = logits.detach().requires_grad_()
    loss = weights @ plain_loss(logits, **arguments)
    return torch.autograd.grad(loss, logits, create_graph=True)[0]


# Dense, with a few abstentions, and so sparse that the kernel takes pairs.
@pytest.mark.parametrize(("n_sources", "abstain"), [(3, 0), (3, 0.4), (80, 0.97)])
def test_the_look_ahead_has_the_gradient_of_the_reference(device, n_sources, abstain, monkeypatch):
    features, votes = problem(n_sources, abstain, device)
    settings = ccnc.CcncSettings(hidden=8, dropout=0, min_steps=40, learning_rate=0.05)
    with seeded(0, device):
        run = ccnc.Ccnc(features, Evidence.of(votes), settings)
        run.fit("CCNC")
    batch = run.batches.take(np.arange(len(run.batches)))

    def through_the_step():
        trial = run.gamma.clone().requires_grad_()
        ahead = run.look_ahead(run.without_dropout(batch.features), trial, batch, STEP)
        losses = gamma.mean_losses(run.peer_losses.totals(ahead, batch, STEP.seed))
        return torch.autograd.grad(losses.sum(), trial)[0]

    fused = through_the_step()
    monkeypatch.setattr(ccnc, "gumbel_peer_gradient", plain_gradient)
    monkeypatch.setattr(gamma, "gumbel_peer_loss", plain_loss)
    expected = through_the_step()
    assert expected.abs().max() > 0
    assert_close(fused, expected, rtol=1e-2, atol=1e-3 * expected.abs().max())


def test_idnc_encodes_a_vote_alike_in_dense_and_in_sparse_batches(device):
    features, votes = problem(80, 0, device)
    kept = votes.source == votes.item
    with seeded(0):
        model = Idnc(features.shape[1], votes, IdncSettings(hidden=8, dropout=0))
        for parameter in model.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)
    dense, sparse = (
        model.to(device).encode(Batches(features, some).take(np.arange(len(features))))
        for some in (votes, votes.where(kept))
    )
    assert_close(sparse, dense[kept])
