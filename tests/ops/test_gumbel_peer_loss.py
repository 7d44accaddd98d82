import numpy as np
import pytest
import torch
from torch.testing import assert_close

from labelquorum.ops import (
    draws,
    gumbel_peer_loss,
    gumbel_peer_slope,
    gumbel_peer_vjp,
    gumbel_softmax,
    gumbel_softmax_vjp,
    reference,
)

SHAPES = [(1, 1, 2), (1, 3, 5), (2, 2, 1), (7, 3, 2), (128, 3, 10), (33, 4, 17), (9, 2, 1000)]
SHAPES += [(5, 2, 20), (5, 2, 36), (5, 2, 132)]  # rows that a GPU loads four floats at a time
SETTINGS = [
    {},
    {"tau": 0.3, "alpha": 0.7, "floor": 0.05},
    {"tau": 0.5, "alpha": 0.4, "floor": 0.2},
    {"tau": 2.0, "hard": True},
    {"hard": True},
]


def inputs(shape, device="cpu", scale=2.0, abstain=0.0):
    rng = torch.Generator().manual_seed(sum(shape))
    logits = scale * torch.randn(shape[0], shape[2], generator=rng)
    source_logits = scale * torch.randn(shape, generator=rng)
    source_logits[torch.rand(shape[:2], generator=rng) < abstain] = -torch.inf
    return logits.to(device), source_logits.to(device)


def with_gradients(loss, *tensors):
    """The losses, and the gradients of an unevenly weighted sum of them."""
    tensors = [tensor.detach().requires_grad_() for tensor in tensors]
    losses = loss(*tensors)
    weights = torch.linspace(-1, 2, len(losses)).to(losses)
    return losses.detach(), *torch.autograd.grad(losses, tensors, weights)


def assert_matches_reference(logits, source_logits, seed=5, **settings):
    drawn = draws(seed, source_logits.shape, logits.device)
    actual = with_gradients(
        lambda *x: gumbel_peer_loss(*x, seed=seed, **settings), logits, source_logits
    )
    expected = with_gradients(
        lambda *x: reference.gumbel_peer_loss(*x, *drawn, **settings),
        logits.double(),
        source_logits.double(),
    )
    # Rounding is relative to the costs, which grow with the logits.
    cost = max(1.0, logits.abs().max().item())
    for ours, theirs, size in zip(actual, expected, [cost, 1, cost], strict=True):
        scale = size if ours.dim() == 1 else size / len(logits)
        assert_close(ours.double(), theirs, rtol=1e-4, atol=2e-5 * scale)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("shape", SHAPES)
def test_values_and_gradients(device, shape, settings):
    assert_matches_reference(*inputs(shape, device), **settings)


@pytest.mark.parametrize("seed", range(20))
def test_random_problems(device, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(int(rng.integers(1, top)) for top in (300, 9, 70))
    settings = {"tau": rng.uniform(0.2, 3), "alpha": rng.random(), "floor": rng.choice([0, 0.1])}
    tensors = inputs(shape, device, scale=rng.uniform(0.1, 8), abstain=rng.random())
    assert_matches_reference(*tensors, seed=int(rng.integers(2**63)), **settings)


@pytest.mark.parametrize("settings", SETTINGS)
def test_logits_of_ten_thousand(device, settings):
    logits, source_logits = inputs((64, 3, 6), device)
    assert_matches_reference(1e4 * logits.sign(), 1e4 * source_logits.sign(), **settings)


@pytest.mark.parametrize("settings", SETTINGS)
def test_abstentions_and_impossible_classes(device, settings):
    logits, source_logits = inputs((50, 4, 7), device, abstain=0.5)
    source_logits[:, 2] = -torch.inf
    source_logits[:, 0, :3] = -torch.inf
    assert_matches_reference(logits, source_logits, **settings)
    assert gumbel_peer_loss(logits, source_logits)[2] == 0


def test_non_contiguous_or_unaligned_input(device):
    logits, source_logits = inputs((6, 2, 20), device)
    assert_matches_reference(logits.flatten()[1:101].view(5, 20), source_logits[:5])
    logits, source_logits = inputs((40, 3, 22), device)
    assert_matches_reference(logits[::2, ::2], source_logits.mT.contiguous().mT[::2, :, ::2])
    assert_matches_reference(logits, source_logits[:1].expand(40, 3, 22))


@pytest.mark.parametrize("abstain", [0.7, 1.0])
def test_sparse_votes_in_any_order_equal_dense_ones(device, abstain):
    logits, dense = inputs((60, 11, 5), device, abstain=abstain)
    pairs = dense[..., 0].isfinite().nonzero()
    pairs = pairs[torch.randperm(len(pairs), generator=torch.Generator().manual_seed(0))]
    rows, sources = pairs.T
    losses, grad_logits, grad_dense = with_gradients(gumbel_peer_loss, logits, dense)
    actual = with_gradients(
        lambda *x: gumbel_peer_loss(*x, pairs=pairs, n_sources=11), logits, dense[rows, sources]
    )
    assert_close(actual, (losses, grad_logits, grad_dense[rows, sources]))
    samples = gumbel_softmax(dense[rows, sources], pairs=pairs)
    assert_close(samples, gumbel_softmax(dense)[rows, sources])


@pytest.mark.parametrize("settings", SETTINGS)
def test_slope_is_the_directional_derivative(device, settings):
    logits, source_logits = inputs((30, 3, 9), device, abstain=0.2)
    direction, drawn = logits.flip(0), draws(3, (30, 3, 9), device)
    _, expected = torch.autograd.functional.jvp(
        lambda x: reference.gumbel_peer_loss(x, source_logits.double(), *drawn, **settings),
        logits.double(),
        direction.double(),
    )
    actual = gumbel_peer_slope(logits, source_logits, direction, seed=3, **settings)
    assert_close(actual, expected.float(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("hard", [False, True])
def test_samples_and_their_gradient(device, hard):
    _, source_logits = inputs((20, 3, 19), device, abstain=0.2)
    uniforms, _ = draws(8, source_logits.shape, device)
    upstream = uniforms.flip(0)
    actual = with_gradients(
        lambda x: (gumbel_softmax(x, 0.5, 8, hard=hard) * upstream).flatten(), source_logits
    )
    expected = with_gradients(
        lambda x: (reference.gumbel_softmax(x, uniforms, 0.5, hard=hard) * upstream).flatten(),
        source_logits.double(),
    )
    assert_close(actual, expected, rtol=1e-4, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("spoiled", [0, 1])
def test_nan_is_not_hidden(device, spoiled, settings):
    tensors = inputs((4, 1, 5), device)
    tensors[spoiled][2] = torch.nan
    assert gumbel_peer_loss(*tensors, **settings).isnan().all()


def test_pullbacks_give_what_autograd_does_and_check_their_argument(device):
    logits, source_logits = inputs((20, 3, 7), device, abstain=0.2)
    for tensor, plain, (result, pullback) in (
        (
            logits,
            lambda x: gumbel_peer_loss(x, source_logits, seed=4),
            gumbel_peer_vjp(logits, source_logits, seed=4),
        ),
        (
            source_logits,
            lambda x: gumbel_softmax(x, seed=4),
            gumbel_softmax_vjp(source_logits, seed=4),
        ),
    ):
        pull = result.flip(0)
        assert_close((result, pullback(pull)), torch.autograd.functional.vjp(plain, tensor, pull))
        with pytest.raises(ValueError, match="the gradient must be float32 of shape"):
            pullback(pull[1:])


def test_forward_keeps_no_noise_or_samples():
    tensors = [tensor.requires_grad_() for tensor in inputs((100, 8, 50))]
    losses = gumbel_peer_loss(*tensors)
    saved = losses.grad_fn.saved_tensors
    inputs_at = {tensor.data_ptr() for tensor in tensors}
    assert sum(t.numel() for t in saved if t.data_ptr() not in inputs_at) < 2 * 100 * 50


def test_results_do_not_depend_on_the_thread_count():
    tensors, threads, results = inputs((3000, 3, 20)), torch.get_num_threads(), []
    for count in (1, 2, 5):
        torch.set_num_threads(count)
        results.append(with_gradients(gumbel_peer_loss, *tensors))
    torch.set_num_threads(threads)
    assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


def test_seed_and_floor_tensors_may_change_before_the_backward_pass(device):
    tensors, seed = inputs((16, 2, 5), device), torch.tensor(7, device=device)
    floor = torch.tensor(0.25, device=device)

    def advancing(*x):
        losses = gumbel_peer_loss(*x, floor=floor, seed=seed)
        seed.add_(1)
        floor.zero_()
        return losses

    expected = with_gradients(lambda *x: gumbel_peer_loss(*x, floor=0.25, seed=7), *tensors)
    assert_close(with_gradients(advancing, *tensors), expected, rtol=0, atol=0)


def test_second_derivative_is_refused():
    logits, source_logits = inputs((4, 2, 3))
    loss = gumbel_peer_loss(logits.requires_grad_(), source_logits).sum()
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(loss, logits, create_graph=True)


X, S, P = torch.zeros(4, 3), torch.zeros(4, 2, 3), torch.zeros(4, 2, dtype=torch.int64)


@pytest.mark.parametrize(
    ("tensors", "settings", "error", "message"),
    [
        ((X.double(), S), {}, TypeError, "logits must be a float32"),
        ((X, S.long()), {}, TypeError, "source_logits must be a float32"),
        ((X.numpy(), S), {}, TypeError, "ndarray"),
        ((X, X), {}, ValueError, r"\(B, M, C\)"),
        ((X[:3], S), {}, ValueError, "differ"),
        ((X[:, :2], S), {}, ValueError, "differ"),
        ((X.to("meta"), S), {}, ValueError, "meta"),
        ((X, S), {"tau": 0}, ValueError, "tau"),
        ((X, S), {"floor": -1}, ValueError, "floor"),
        ((X, S), {"seed": torch.tensor(1.0)}, TypeError, "seed"),
        ((X, S), {"floor": torch.zeros(2)}, TypeError, "floor"),
        ((X, X), {"pairs": P}, ValueError, "n_sources"),
        ((X, X), {"pairs": P.int(), "n_sources": 1}, ValueError, "int64"),
        ((X, X), {"pairs": P + 4, "n_sources": 9}, RuntimeError, "row out of range"),
        ((X, X), {"pairs": P - 1, "n_sources": 9}, RuntimeError, "row out of range"),
        ((X, X), {"pairs": P + 1, "n_sources": 1}, RuntimeError, "source out of range"),
    ],
)
def test_bad_arguments(tensors, settings, error, message):
    with pytest.raises(error, match=message):
        gumbel_peer_loss(*tensors, **settings)


def test_bfloat16_input_gives_the_float32_result_and_bfloat16_gradients(device):
    inputs = [torch.randn(size, device=device).bfloat16() for size in [(33, 7), (33, 2, 7)]]

    def run(tensors):
        losses = gumbel_peer_loss(*(tensor.requires_grad_() for tensor in tensors))
        return losses, torch.autograd.grad(losses.sum(), tensors)

    expected, wide = run([tensor.float() for tensor in inputs])
    losses, narrow = run(inputs)
    assert torch.equal(losses, expected)
    assert all(torch.equal(a, b.bfloat16()) for a, b in zip(narrow, wide, strict=True))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_seed_on_the_device_advances_under_graph_replay():
    logits, votes = torch.randn(64, 5, device="cuda"), torch.randn(64, 3, 5, device="cuda")
    seed, graph = torch.zeros((), dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    expected = [gumbel_peer_loss(logits, votes, seed=number) for number in (1, 2)]
    with torch.cuda.graph(graph):
        losses = gumbel_peer_loss(logits, votes, seed=seed.add_(1))
    for wanted in expected:
        graph.replay()
        assert torch.equal(losses, wanted)
