"""An epoch of IDNC and CCNC beside plain PyTorch, and with the reference in the kernel's place.

python benchmarks/training.py [--device cuda]
"""

import argparse
import statistics
import time
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import plain
import torch
from sklearn.datasets import make_blobs

from labelquorum.baselines.methods import train_classifier
from labelquorum.common.geometry import one_hot
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.correction.idnc import IdncSettings, correct_instance_noise
from labelquorum.data.evidence import Evidence
from labelquorum.data.votes import Votes
from labelquorum.ops import reference

CASES = [(8000, 384, 3, 10, 128), (8000, 384, 3, 10, 256), (8000, 64, 3, 10, 256)]
CASES += [(8000, 768, 8, 50, 256), (8000, 384, 5, 20, 1024)]
EPOCHS = 5


def reference_loss(logits, source_logits, tau=1.0, alpha=1.0, floor=0.0, seed=0, hard=False):
    floor = float(floor)
    draws = torch.rand_like(source_logits), torch.randperm(len(logits), device=logits.device)
    return reference.gumbel_peer_loss(logits, source_logits, *draws, tau, alpha, floor, hard=hard)


def reference_slope(logits, source_logits, direction, **settings):
    return torch.func.jvp(
        lambda x: reference_loss(x, source_logits, **settings), (logits,), (direction,)
    )[1]


def with_pullback(function, tensor):
    with torch.enable_grad():
        result = function(tensor := tensor.detach().requires_grad_())
    return result.detach(), lambda pull: torch.autograd.grad(result, tensor, pull)[0]


def reference_loss_vjp(logits, source_logits, **settings):
    return with_pullback(lambda x: reference_loss(x, source_logits, **settings), logits)


def reference_sample_vjp(source_logits, tau=1.0, seed=0, hard=False, pairs=None):
    return with_pullback(
        lambda x: reference.gumbel_softmax(x, torch.rand_like(x), tau, hard=hard), source_logits
    )


def without_kernel(run):
    with ExitStack() as stack:
        stack.enter_context(patch("labelquorum.nn.replay.can_capture", lambda _: False))
        for name, stand_in in {
            "ccnc.gumbel_peer_vjp": reference_loss_vjp,
            "ccnc.gumbel_peer_slope": reference_slope,
            "gamma.gumbel_peer_vjp": reference_loss_vjp,
            "idnc.gumbel_softmax_vjp": reference_sample_vjp,
        }.items():
            stack.enter_context(patch(f"labelquorum.correction.{name}", stand_in))
        return run()


def measure(n_items, width, n_sources, n_classes, batch_size, device):
    features, truth = make_blobs(
        n_items, width, centers=n_classes, cluster_std=1.6 * width**0.5, random_state=0
    )
    features, rng = (features / features.std()).astype(np.float32), np.random.default_rng(0)
    labels = np.where(
        rng.random((n_sources, n_items)) < 0.7,
        truth,
        rng.integers(n_classes, size=(n_sources, n_items)),
    )
    columns = {f"s{m}": one_hot(row, n_classes) for m, row in enumerate(labels)}
    votes = Votes.from_columns(columns, n_items, n_classes)
    schedule = {"epochs": EPOCHS, "min_steps": 1, "max_steps": 10**9, "batch_size": batch_size}
    idnc, ccnc = IdncSettings(**schedule), CcncSettings(**schedule)

    def ours():
        corrected, _ = correct_instance_noise(features, votes, idnc, device=device)
        return train_classifier(features, Evidence.of(corrected), ccnc, device=device)[
            0
        ].probabilities(features)

    def theirs():
        inputs = torch.from_numpy(features).to(device)
        given = torch.from_numpy(votes.probabilities).to(device).view(n_items, n_sources, -1)
        corrected = plain.idnc(inputs, given.log(), idnc).lerp(given, idnc.keep)
        return plain.ccnc(inputs, corrected.log(), ccnc)(inputs).detach().cpu().numpy()

    def timed(run):
        start = time.perf_counter()
        right = (run().argmax(1) == truth).mean()
        return (time.perf_counter() - start) / EPOCHS, 100 * right

    rounds = [
        [timed(run) for run in (ours, lambda: without_kernel(ours), theirs)] for _ in range(3)
    ]
    return [
        [*map(statistics.median, zip(*runs, strict=True))] for runs in zip(*rounds, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| (N, D, M, C), batch | ours, s | with the reference | plain | ratio | accuracies |")
    print("| --- " * 6 + "|")
    for case in CASES:
        (ours, right), (unfused, _), (theirs, their_right) = measure(*case, device)
        cells = [f"{case[:4]}, {case[4]}", *(f"{s:.2f}" for s in (ours, unfused, theirs))]
        print(
            f"| {' | '.join(cells)} | {theirs / ours:.1f}x | {right:.1f}, {their_right:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
