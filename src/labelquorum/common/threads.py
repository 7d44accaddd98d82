"""Small batches keep a CPU busier one to a core than each spread over all of them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch


def side_by_side[S, T](work: Callable[[S], T], batches: Sequence[S]) -> list[T]:
    """Run `work` on each batch, on PyTorch's threads. Autocast and inference mode do not carry
    over."""
    threads = torch.get_num_threads()
    workers = min(threads, len(batches))
    if workers <= 1:
        return [*map(work, batches)]
    try:
        with ThreadPoolExecutor(workers, "", torch.set_num_threads, (threads // workers,)) as pool:
            return [*pool.map(work, batches)]
    finally:
        torch.set_num_threads(threads)  # or every later thread would start with the workers' count
