import copy

import numpy as np
import pytest
import torch
from planted import votes_of

from labelquorum.common.seeds import seeded
from labelquorum.correction.batch import Batches
from labelquorum.nn.layers import InputDropout
from labelquorum.nn.training import AdamW


@pytest.mark.parametrize("abstain", [0.0, 0.5])
def test_a_batch_holds_the_votes_of_its_items(abstain):
    rng = np.random.default_rng(0)
    labels = np.where(rng.random((3, 50)) < abstain, -1, rng.integers(4, size=(3, 50)))
    labels[:, ::7] = -1
    votes = votes_of(4, **dict(zip("abc", labels, strict=True)))
    batches = Batches(torch.arange(50.0)[:, None], votes)
    for size in (9, 9, 4):
        rows = rng.permutation(len(batches))[:size]
        batch, expected = batches.take(rows), votes.of_items(votes.voted[rows])
        assert batch.features[:, 0].tolist() == votes.voted[rows].tolist()
        assert np.array_equal(batch.pairs.T, [expected.item, expected.source])
        assert np.array_equal(batch.log_votes.exp(), expected.probabilities)
        assert np.array_equal(batch.counts, expected.counts)


@pytest.mark.parametrize(("width", "dropped"), [(385, 0.5), (96, 0.125)])
def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean(width, dropped):
    dropout, ones = InputDropout(0.5, width), torch.ones(4001, width)
    with seeded(0):
        result = dropout(ones)
    assert ((result == 0).float().mean(0) - dropped).abs().max() < 0.035
    assert result.mean().item() == pytest.approx(1, abs=0.01)
    assert ((dropout(ones) == 0) & (result == 0)).float().mean() == pytest.approx(
        dropped**2, abs=0.01
    )
    assert dropout.eval()(ones) is ones


def test_the_optimiser_steps_as_pytorchs_does():
    ours, inputs = torch.nn.Linear(3, 2), torch.randn(5, 3)
    theirs = copy.deepcopy(ours)
    direct, usual = (
        AdamW(ours, (0.7, 0.9), 0.1),
        torch.optim.AdamW(theirs.parameters(), 0.05, (0.7, 0.9), weight_decay=0.1),
    )
    for _ in range(5):
        direct.step(ours(inputs).square().sum(), 0.05)
        usual.zero_grad()
        theirs(inputs).square().sum().backward()
        usual.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
