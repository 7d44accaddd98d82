"""Each form of credal label against general solvers, given the set as inequalities A p <= b."""

import itertools

import numpy as np
import pytest
import torch
from scipy.optimize import linprog, minimize
from scipy.special import rel_entr
from torch.nn import functional as F
from torch.testing import assert_close

from labelquorum.uncertainty import credal
from labelquorum.uncertainty.losses import averaged, optimistic, pessimistic

N, C = 25, 5
EYE = np.eye(C)


def intervals(rng):
    inside = rng.dirichlet(np.ones(C), N) * (rng.random((N, C)) < 0.8) + 1e-3 * EYE[0]
    inside /= inside.sum(1, keepdims=True)
    lower = inside * rng.choice([0, 0.5, 1], (N, C))
    upper = (inside * rng.choice([1, 1.5, 9], (N, C))).clip(max=1)
    systems = [(np.vstack([-EYE, EYE]), np.r_[-a, b]) for a, b in zip(lower, upper, strict=True)]
    return credal.Intervals(torch.tensor(lower), torch.tensor(upper)), systems


def possibility(rng):
    degrees = rng.choice([0, 0.05, 0.2, 0.21, 0.6, 1], (N, C))
    degrees[np.arange(N), rng.integers(C, size=N)] = 1
    events = np.array(list(itertools.product([0, 1], repeat=C))[1:-1])
    systems = [(events, (events * row).max(1)) for row in degrees]
    return credal.Possibility(torch.tensor(degrees)), systems


def p_box(rng):
    inside = rng.dirichlet(np.ones(C), N).cumsum(1).round(2)
    lower = (inside - rng.choice([0, 0.05, 1], (N, C))).clip(0)
    upper = (inside + rng.choice([0, 0.1, 1], (N, C))).clip(max=1)
    sums = np.tri(C)
    systems = [(np.vstack([-sums, sums]), np.r_[-a, b]) for a, b in zip(lower, upper, strict=True)]
    return credal.PBox(torch.tensor(lower), torch.tensor(upper)), systems


def ranking(rng):
    ranks = rng.choice([1, 2, 3, 7, np.inf], (N, C))
    ranks[np.arange(N), rng.integers(C, size=N)] = 2
    systems = []
    for row in ranks:
        rows = [EYE[b] - EYE[a] for a in range(C) for b in range(C) if row[a] < row[b]]
        rows += [*EYE[np.isinf(row)], np.zeros(C)]
        systems.append((np.array(rows), np.zeros(len(rows))))
    return credal.Ranking(torch.tensor(ranks)), systems


@pytest.fixture(params=[intervals, possibility, p_box, ranking])
def form(request):
    return request.param


def largest(values, system):
    return -linprog(-values, *system, np.ones((1, C)), [1]).fun


def is_member(q, system):
    return (system[0] @ q <= system[1] + 1e-6).all() and q.min() >= 0 and abs(q.sum() - 1) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_the_projection_is_the_nearest_member(form, seed):
    rng = np.random.default_rng(seed)
    (labels, systems), p = form(rng), rng.dirichlet(np.ones(C) / 2, N).clip(1e-4)
    p /= p.sum(1, keepdims=True)
    assert not labels.inconsistent().any()
    for q, row, (a, b) in zip(labels.project(torch.tensor(p)).numpy(), p, systems, strict=True):
        assert is_member(q, (a, b))
        solved = minimize(
            lambda x, row=row: rel_entr(x.clip(0), row).sum(),
            np.ones(C) / C,
            bounds=[(0, 1)] * C,
            constraints=[
                {"type": "ineq", "fun": lambda x, a=a, b=b: b + 1e-9 - a @ x},
                {"type": "eq", "fun": lambda x: x.sum() - 1},
            ],
            options={"ftol": 1e-12},
        )
        assert rel_entr(q, row).sum() == pytest.approx(solved.fun, abs=1e-4)


def test_bounds_and_the_pessimistic_loss_equal_a_linear_programme(form):
    rng = np.random.default_rng(0)
    labels, systems = form(rng)
    events, logits = torch.tensor(rng.random((N, C)) < 0.5), torch.tensor(rng.normal(size=(N, C)))

    def solved(values):
        return np.array(list(map(largest, np.asarray(values, float), systems, strict=True)))

    assert labels.upper_probability(events).numpy() == pytest.approx(solved(events), abs=1e-6)
    assert labels.lower_probability(events).numpy() == pytest.approx(
        -solved(-events.double()), abs=1e-6
    )
    assert pessimistic(logits, labels).item() == pytest.approx(
        solved(-logits.log_softmax(1)).mean()
    )
    possible = np.stack([solved(np.tile(row, (N, 1))) for row in EYE], 1) > 1e-9
    assert np.array_equal(labels.support(), possible)
    assert all(map(is_member, labels.centre().numpy(), systems, strict=True))


def test_the_optimistic_loss_is_zero_inside_and_has_the_right_gradient(form):
    rng = np.random.default_rng(1)
    labels, _ = form(rng)
    assert optimistic(labels.centre().clamp(min=1e-20).log(), labels).abs() < 1e-6
    logits = torch.tensor(rng.normal(size=(N, C)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: optimistic(x, labels), logits, fast_mode=True)


def test_certain_and_wrong_predictions_give_finite_losses(form):
    labels, systems = form(np.random.default_rng(2))
    logits = 500 * F.one_hot(torch.arange(N) % C).double().requires_grad_()
    assert all(map(is_member, labels.project(logits.softmax(1)).numpy(), systems, strict=True))
    for loss in (optimistic, pessimistic, averaged):
        assert torch.autograd.grad(loss(logits, labels), logits)[0].isfinite().all()


def test_the_special_cases_have_their_closed_forms():
    logits = torch.randn(N, C, generator=torch.Generator().manual_seed(0)) * 3
    y, p = torch.arange(N) % C, logits.softmax(1)
    for loss in (optimistic, pessimistic, averaged):
        assert_close(loss(logits, credal.hard(y, C)), F.cross_entropy(logits, y))
    assert_close(
        averaged(logits, credal.smoothed(y, C, 0.1)),
        F.cross_entropy(logits, y, label_smoothing=0.1),
    )
    members = F.one_hot(y).bool() | (logits > 1)
    assert_close(
        optimistic(logits, credal.candidate_sets(members)), -(p * members).sum(1).log().mean()
    )
    own = p[torch.arange(N), y]
    outside = 0.8 * (0.8 / own).log() + 0.2 * (0.2 / (1 - own)).log()
    assert_close(optimistic(logits, credal.relaxed(y, C, 0.2)), (outside * (own < 0.8)).mean())


def test_rather_a_4_than_a_9():
    label, four = (
        credal.Ranking(torch.tensor([[1, 2, torch.inf]])),
        torch.tensor([[1, 0, 0]]).bool(),
    )
    assert (label.lower_probability(four), label.upper_probability(four)) == (0.5, 1)


@pytest.mark.parametrize(
    ("form", "bounds"),
    [
        (credal.Intervals, ([0.6, 0.6], [1, 1])),
        (credal.Intervals, ([0, 0], [0.4, 0.4])),
        (credal.Intervals, ([0.5, 0], [0.4, 1])),
        (credal.Intervals, ([0, 0], [80, 30])),
        (credal.Possibility, ([0.5, 0.9],)),
        (credal.Possibility, ([1, np.nan],)),
        (credal.PBox, ([0.6, 0, 0], [1, 0.5, 1])),
        (credal.PBox, ([0, 0, 0], [0.2, 0.5, 0.9])),
        (credal.Ranking, ([np.inf, np.inf],)),
    ],
)
def test_empty_sets_are_found(form, bounds):
    assert form(*(torch.tensor([row]).float() for row in bounds)).inconsistent().all()
