"""Forward plus backward through the Python call, beside eager PyTorch and torch.compile.

python benchmarks/gumbel_peer_loss.py [--device cuda] [--cpu-path avx2]
"""

import argparse
import statistics
import time
from functools import partial

import torch

from labelquorum.ops import _kernel, gumbel_peer_loss

SHAPES = [(128, 3, 10), (1024, 5, 7), (4096, 3, 20), (16384, 4, 50), (65536, 8, 100)]
TAU, ALPHA, FLOOR = 0.5, 0.9, 0.05


def fused(logits, source_logits):
    return gumbel_peer_loss(logits, source_logits, TAU, ALPHA, FLOOR, seed=0)


def eager(peers, logits, source_logits):
    """The same maths in PyTorch's best form: it is handed its peers, and knows no abstentions."""
    costs = -torch.log(logits.softmax(-1) + FLOOR)
    noise = -torch.log(-torch.log(torch.rand_like(source_logits)))
    samples = torch.softmax((source_logits + noise) / TAU, -1)
    return (samples * (costs - ALPHA * costs.index_select(0, peers))[:, None]).sum(-1).mean(0)


def seconds_per_call(loss, tensors, at_least=0.2):
    ones, calls, start = torch.ones_like(tensors[1][0, :, 0]), 0, time.perf_counter()
    while time.perf_counter() - start < at_least:
        torch.autograd.grad(loss(*tensors), tensors, ones)
        calls += 1
    if ones.is_cuda:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cpu-path", choices=_kernel.cpu_paths, default=_kernel.cpu_paths[0])
    args = parser.parse_args()
    _kernel.use_cpu_path(args.cpu_path)
    print(f"{args.device}, {args.cpu_path}, {torch.get_num_threads()} threads\n")
    print("| (B, M, C) | fused, ms | eager, ms | compiled, ms | against eager | against compiled |")
    print("| --- " * 6 + "|")
    for shape in SHAPES:
        sizes = [shape[::2], shape]
        tensors = [torch.randn(size, device=args.device, requires_grad=True) for size in sizes]
        peers = torch.randperm(shape[0], device=args.device)
        losses = [fused, partial(eager, peers), partial(torch.compile(eager, dynamic=False), peers)]
        # The three take turns, so that they meet the same load. The first round warms up.
        rounds = [[seconds_per_call(loss, tensors) for loss in losses] for _ in range(8)][1:]
        ours, *others = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
        cells = [f"{ms:.3g}" for ms in (ours, *others)] + [f"{ms / ours:.1f}x" for ms in others]
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
