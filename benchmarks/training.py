"""An epoch of IDNC and CCNC on the fused kernel, and with plain PyTorch in its place.

python benchmarks/training.py [--device cuda]
"""

import argparse
import statistics
import time
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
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


def reference_gradient(logits, source_logits, weights, **settings):
    logits = logits.detach().requires_grad_()
    loss = weights @ reference_loss(logits, source_logits, **settings)
    return torch.autograd.grad(loss, logits, create_graph=True)[0]


def reference_samples(source_logits, tau=1.0, seed=0, hard=False, pairs=None):
    return reference.gumbel_softmax(source_logits, torch.rand_like(source_logits), tau, hard=hard)


def without_kernel(run):
    with ExitStack() as stack:
        stack.enter_context(patch("labelquorum.nn.replay.can_capture", lambda _: False))
        for name, stand_in in {
            "ccnc.gumbel_peer_loss": reference_loss,
            "ccnc.gumbel_peer_gradient": reference_gradient,
            "gamma.gumbel_peer_loss": reference_loss,
            "idnc.gumbel_softmax": reference_samples,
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

    def timed(run):
        start = time.perf_counter()
        right = (run().argmax(1) == truth).mean()
        return (time.perf_counter() - start) / EPOCHS, 100 * right

    rounds = [[timed(run) for run in (ours, lambda: without_kernel(ours))] for _ in range(3)]
    return [
        [*map(statistics.median, zip(*runs, strict=True))] for runs in zip(*rounds, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print("| (N, D, M, C), batch | ours, s | plain PyTorch, s | ratio | accuracies |")
    print("| --- " * 5 + "|")
    for case in CASES:
        (ours, right), (theirs, their_right) = measure(*case, device)
        cells = [f"{case[:4]}, {case[4]}", *(f"{s:.2f}" for s in (ours, theirs))]
        print(
            f"| {' | '.join(cells)} | {theirs / ours:.1f}x | {right:.1f}, {their_right:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
