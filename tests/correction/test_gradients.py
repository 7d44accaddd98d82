"""Each gradient that training derives by hand, against autograd on the plain formula."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import blobs, flipped, votes_of
from torch.func import functional_call
from torch.nn import functional as F
from torch.testing import assert_close

from labelquorum.common.seeds import seeded
from labelquorum.correction import backprop
from labelquorum.correction.backprop import Pass
from labelquorum.correction.batch import Batches
from labelquorum.correction.ccnc import WEIGHTINGS, Ccnc, CcncSettings
from labelquorum.correction.gamma import MIN_GAMMA, PRIOR_VOTES, Pool
from labelquorum.correction.idnc import Idnc, IdncSettings
from labelquorum.data.evidence import Evidence
from labelquorum.nn.layers import mlp
from labelquorum.nn.training import Step
from labelquorum.ops import draws, reference

SEED = 3
DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()
pytestmark = pytest.mark.parametrize("device", DEVICES)
# Dense, with a few abstentions, and so sparse that the kernel takes pairs and IDNC gates each vote.
each_density = pytest.mark.parametrize(("n_sources", "abstain"), [(3, 0), (3, 0.4), (80, 0.97)])


def problem(n_sources, abstain, device):
    features, truth = blobs([20, 20, 24], gap=3)
    rates = np.resize([0.1, 0.3, 0.4], n_sources)
    votes = votes_of(3, **{f"s{k}": flipped(truth, rate, seed=k) for k, rate in enumerate(rates)})
    kept = np.random.default_rng(0).random(len(votes.item)) >= abstain
    return torch.from_numpy(features).to(device), votes.where(kept)


def assert_left(module, loss):
    """The gradients that were left on `module` are those of `loss`."""
    parameters = list(module.parameters())
    for parameter, expected in zip(
        parameters, torch.autograd.grad(loss, parameters, retain_graph=True), strict=True
    ):
        assert_close(parameter.grad, expected, rtol=1e-3, atol=1e-4 * expected.abs().max() + 1e-9)


def peer(logits, source_logits, **options):
    drawn = draws(SEED, source_logits.shape, logits.device)
    return reference.gumbel_peer_loss(logits, source_logits, *drawn, **options)


@pytest.mark.parametrize("narrow", [False, True])
def test_a_pass(device, narrow, monkeypatch):
    monkeypatch.setattr(backprop, "prefers_bfloat16", lambda *_: narrow)
    with seeded(0):
        network, rows, pull = mlp(30, 40, 5), torch.randn(200, 30), torch.randn(200, 5)
    network, rows, pull = network.to(device), rows.to(device), pull.to(device)
    names, weights = zip(*network.named_parameters(), strict=True)

    def plain(rows, *weights):
        return functional_call(network, dict(zip(names, weights, strict=True)), rows)

    output, (on_rows, *gradients) = torch.autograd.functional.vjp(plain, (rows, *weights), pull)
    _, slope = torch.autograd.functional.jvp(plain, (rows, *weights), (0 * rows, *gradients))
    with torch.no_grad():
        through = Pass(rows, weights)
        ours = through.back(pull)
        actual = [through.output, through.pull_on_rows(), through.slope(ours), *ours]
    for found, expected in zip(actual, [output, on_rows, slope, *gradients], strict=True):
        assert (found - expected).norm() < (0.08 if narrow else 1e-5) * expected.norm()


@each_density
def test_idnc(device, n_sources, abstain):
    features, votes = problem(n_sources, abstain, device)
    settings = IdncSettings(hidden=8, dropout=0, beta=0.3, kl_weight=0.4)
    with seeded(0):
        model = Idnc(features.shape[1], votes, settings)
        for parameter in model.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)
    batch = Batches(features, votes).take(np.arange(len(votes.voted)))
    terms = model.to(device)(batch, SEED)

    (rows, sources), n_rows = batch.pairs.T, len(batch.features)

    def sample(logits, seed, **options):
        uniforms, _ = draws(seed, (n_rows, n_sources, 3), device)
        return reference.gumbel_softmax(logits, uniforms[rows, sources], **options)

    def scores(slots):
        members = F.one_hot(slots, n_rows).T.float()
        means = (F.normalize(members, p=1) @ codes)[members.sum(1) > 1]
        return model.critic.layers(torch.cat([means, 4 * means.square().sum(1, True)], 1))

    hidden = model.trunk(batch.features).relu()[rows] * model.gates[sources]
    log_codes = (model.head(hidden) + model.biases[sources]).log_softmax(1)
    codes = sample(log_codes, SEED, tau=settings.tau)
    decoded = model.decoders.softmax(1)[sources, sample(batch.log_votes, ~SEED).argmax(1)]
    kl = (log_codes.exp() * (log_codes - model.log_prior)).sum(1).mean()
    reconstruction = -(codes * decoded).sum(1).log().mean()
    errors = F.softplus(-scores(rows)).mean() + F.softplus(scores((rows + sources) % n_rows)).mean()
    interaction = math.log(4) - errors
    loss = 0.4 * kl + 0.7 * reconstruction - 0.3 * interaction
    assert_close([*terms.values()], [loss, kl, reconstruction, interaction])
    assert_left(model, loss)


def ccnc(n_sources, abstain, device, **options):
    """A run that has learnt a little, a batch, and its loss by autograd for any gamma."""
    features, votes = problem(n_sources, abstain, device)
    settings = CcncSettings(hidden=8, dropout=0, min_steps=40, learning_rate=0.05, **options)
    with seeded(0, device):
        run = Ccnc(features, Evidence.of(votes), settings)
        run.fit("CCNC")
    batch = run.batches.take(np.arange(len(run.batches)))

    def loss(vote_weights):
        logits, dense = run.network(batch.features), batch.spread(batch.log_votes, -torch.inf)
        losses = peer(logits, dense, tau=settings.tau, alpha=settings.alpha, floor=settings.floor)
        confidence, labels = logits.softmax(1).max(1)
        counted = (confidence >= 0.95) | (settings.self_labelling == "hard")
        assert counted.any()
        own = (F.cross_entropy(logits, labels, reduction="none") * counted).mean()
        return (vote_weights * batch.counts / len(logits)) @ losses + settings.self_weight * own

    return run, batch, loss


@each_density
@pytest.mark.parametrize("kind", ["threshold", "hard"])
def test_ccnc(device, n_sources, abstain, kind):
    run, batch, loss = ccnc(n_sources, abstain, device, self_labelling=kind)
    terms = run.from_votes(batch, Step(np.arange(0), 1, 0.9, SEED))
    assert_close(sum(terms.values()), expected := loss(run.vote_weights))
    assert_left(run.network, expected)


def pooled(losses, batch, earlier):
    counts = F.pad(batch.counts, (0, 1), value=len(batch.features))
    totals, counts = earlier[0] + counts * losses, earlier[1] + counts
    average, own = totals[:-1].sum() / counts[:-1].sum(), totals[-1:] / counts[-1]
    own = own.clamp(max=-1e-3)
    theirs = (totals[:-1] + PRIOR_VOTES * average) / (counts[:-1] + PRIOR_VOTES)
    return torch.cat([theirs.minimum(MIN_GAMMA * own), own])


@pytest.mark.parametrize("losses", [[-0.8, -0.5, -0.3, -1.0], [-0.8, 0.5, -0.3, -1.0], [1.0] * 4])
def test_pooling_even_of_losses_that_are_no_better_than_chance(device, losses):
    batch = Batches(*problem(3, 0.4, device)).take(np.arange(40))
    losses, pull = torch.tensor([losses, [1, -2, 3, 4]], device=device)
    earlier = torch.stack([-pull.abs(), 2 * pull.abs()])
    result, pullback = Pool(batch, earlier)(losses)
    expected = torch.autograd.functional.vjp(lambda x: pooled(x, batch, earlier), losses, pull)
    assert_close((result, pullback(pull)), expected)


@each_density
@pytest.mark.parametrize("weighting", ["squared", "inverse"])
def test_the_meta_gradient(device, n_sources, abstain, weighting):
    """Equation 9 through the kernel, against autograd's second derivative of the reference."""
    run, batch, loss = ccnc(n_sources, abstain, device, weighting=weighting, self_labelling="hard")
    run.settings = replace(run.settings, learning_rate=5)
    earlier, dense = run.earlier.clone(), batch.spread(batch.log_votes, -torch.inf)
    with torch.no_grad():
        clean = Pass(batch.features, run.weights)
        run.judge_gamma(clean, clean.output.softmax(1), batch, Step(np.arange(0), 0, 0.9, SEED))

    def agreement(logits):
        own, options = F.one_hot(logits.argmax(1), 3).log()[:, None], {"floor": 0.2, "hard": True}
        if "pairs" in batch.for_kernel:
            losses = torch.cat([peer(logits, dense, **options), peer(logits, own, **options)])
        else:
            losses = peer(logits, torch.cat([dense, own], 1), **options)
        return pooled(losses, batch, earlier)

    def meta_loss(through_the_step):
        ratios = ((losses := agreement(clean.output))[:-1] / losses[-1]).clamp(max=0.98)
        gamma = run.meta.layers(torch.stack([4 * ratios - 2, ratios.logit()], 1))[:, 0].sigmoid()
        gamma = gamma.clamp(min=MIN_GAMMA / 2)
        weights = (
            run.balance * (gamma if through_the_step else gamma.detach()) ** WEIGHTINGS[weighting]
        )
        before = dict(run.network.named_parameters())
        gradients = torch.autograd.grad(
            loss(weights / (weights @ run.coverage)), [*before.values()], create_graph=True
        )
        after = {name: before[name] - 5 * g for name, g in zip(before, gradients, strict=True)}
        losses = agreement(functional_call(run.network, after, batch.features))
        log_p = (-torch.cat([losses[:-1] / gamma, losses[-1:]])).log_softmax(0)
        return (log_p.exp() * log_p).sum()

    assert_left(run.meta, meta_loss(through_the_step=True))
    if n_sources == 3:
        with pytest.raises(AssertionError):  # so the look-ahead is no negligible part of it
            assert_left(run.meta, meta_loss(through_the_step=False))
