"""Training from CUDA graphs. Without a GPU, a tape of operations stands in for the graph."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import blobs, flipped, votes_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from labelquorum.baselines.methods import train_classifier
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.correction.idnc import IdncSettings, correct_instance_noise
from labelquorum.data.evidence import Evidence
from labelquorum.nn import replay
from labelquorum.nn.self_check import check_training
from labelquorum.ops import _kernel

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_THE_HOST = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Tape(TorchDispatchMode):
    """Like a graph, it repeats each operation on the same memory with the same numbers, and takes
    none that waits for the device or copies from the host."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        assert not ON_THE_HOST & set(operation.tags), operation
        assert operation is not torch.ops.aten.lift_fresh.default
        results = operation(*arguments, **options or {})
        self.steps.append((operation, arguments, options or {}, results))
        return results

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, results in self.steps:
            again = operation(*arguments, **options)
            for result, value in zip(tree_leaves(results), tree_leaves(again), strict=True):
                if result is not None and result.data_ptr() != value.data_ptr():
                    result.copy_(value)


@contextmanager
def recording(tape, stream):
    """A capture does no work, so what the recording wrote is put back."""
    before = {}

    def taped(launch):
        def call(*arguments):
            tape.steps.append((launch, arguments, {}, None))
            launch(*arguments)

        return call

    class Undo(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _, arguments=(), options=None):
            for declared, given in zip(operation._schema.arguments, arguments, strict=False):
                if declared.alias_info and declared.alias_info.is_write:
                    before.update({t: t.clone() for t in tree_leaves(given) if t not in before})
            return operation(*arguments, **options or {})

    with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng([]), Undo(), tape:
        for name in ("loss", "loss_backward", "sample", "sample_backward"):
            patch.setattr(_kernel.Call, name, taped(getattr(_kernel.Call, name)))
        yield
    for tensor, value in reversed(before.items()):
        tensor.data.copy_(value)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(torch.cuda, "CUDAGraph", Tape)
        monkeypatch.setattr(torch.cuda, "graph", recording)
        monkeypatch.setattr(torch.cuda, "device", nullcontext)
        monkeypatch.setattr(torch.cuda, "Stream", object)
    return request.param


@pytest.mark.parametrize(("abstain", "n_graphs"), [(0, 10), (0.3, 0)])
def test_replayed_training_equals_plain_training(device, abstain, n_graphs, monkeypatch):
    features, truth = blobs([50, 50, 51], gap=3)  # in batches of two sizes
    votes = votes_of(3, **{f"s{k}": flipped(truth, 0.1 * k, seed=k) for k in (1, 2, 3)})
    votes = votes.where(np.random.default_rng(0).random(len(votes.item)) >= abstain)
    gold = np.where(np.arange(151) % 5 == 0, truth, -1)
    shared = {"min_steps": 200, "batch_size": 50, "dropout": 0, "hidden": 16}
    graphs, capture = [], replay.Graph
    monkeypatch.setattr(replay, "Graph", lambda *a: graphs.append(capture(*a)) or graphs[-1])

    def fit(captured):
        monkeypatch.setattr(replay, "can_capture", lambda _: captured)
        corrected, first = correct_instance_noise(
            features, votes, IdncSettings(**shared), 0, device
        )
        evidence = replace(Evidence.of(corrected), gold=gold)
        classifier, gamma, second = train_classifier(
            features, evidence, CcncSettings(**shared), 0, device
        )
        return np.r_[
            classifier.probabilities(features).ravel(), [*gamma.values()], first.value, second.value
        ]

    # On a GPU, PyTorch's sums by index have no fixed order.
    assert fit(True) == pytest.approx(fit(False), abs=0 if device == "cpu" else 0.02)
    assert len(graphs) == n_graphs


def test_a_step_keeps_no_autograd_graph_alive(monkeypatch):
    """One that lived on would make the next step's capture fail on a GPU."""
    returned, run = [], replay.Replay.__call__
    monkeypatch.setattr(
        replay.Replay, "__call__", lambda *a: returned.append(run(*a)) or returned[-1]
    )
    features, truth = blobs([20, 20], gap=3)
    correct_instance_noise(features, votes_of(2, a=truth, b=truth), IdncSettings(min_steps=3))
    assert {term.grad_fn for terms in returned for term in terms.values()} == {None}


def test_the_self_check_passes_and_sees_a_stale_graph(device, monkeypatch):
    monkeypatch.setattr(replay, "can_capture", lambda _: True)
    check_training(device)
    monkeypatch.setattr(replay.Graph, "__call__", lambda graph, *_: graph.terms)
    with pytest.raises(RuntimeError, match="replayed from a CUDA graph gives a wrong loss"):
        check_training(device)
