"""Spreads work over a Dask cluster. Without a scheduler's address, nothing of Dask is imported."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from labelquorum.errors import InputError, import_extra, one_line

PATIENCE = 60  # seconds to wait for a first worker

# Each with the run's `device`. All threads share them, as Kedro may run or save a node on any.
_clients: list[tuple[Any, str]] = []
# That `device` within a task, and None outside one. A worker may be a thread of this process.
asked_of_worker: ContextVar[str | None] = ContextVar("asked_of_worker", default=None)


@contextmanager
def connected(scheduler: str | None, device: str = "auto") -> Iterator[None]:
    """Let `spread` use the cluster at this address, if there is one."""
    if scheduler is None:
        yield
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
        client.wait_for_workers(1, PATIENCE)
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler={scheduler}: {one_line(error)}") from error
    with client:
        _clients.append((client, device))
        try:
            yield
        finally:
            _clients.remove((client, device))


def spread[S, T, R](function: Callable[[S, T], R], shared: S, parts: Iterable[T]) -> Iterator[R]:
    """Yield `function(shared, part)` for each part in order, with only a few parts in memory.

    The scheduler keeps each task's arguments, so the work of a worker that dies is done again.
    """
    if not _clients or asked_of_worker.get():
        yield from (function(shared, part) for part in parts)
        return
    client, device = _clients[-1]
    sent = client.submit(_unpack, _Packed(shared), pure=False)
    window = 2 * sum(client.nthreads().values())
    pending: deque[Any] = deque()
    for part in parts:
        pending.append(client.submit(_call, function, sent, _Packed(part), device, pure=False))
        if len(pending) > window:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


class _Packed:
    """Keeps Dask from searching an argument for tasks, one element at a time."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unpack(packed: _Packed) -> Any:
    return packed.value


def _call(function: Callable[[Any, Any], Any], shared: Any, part: _Packed, device: str) -> Any:
    asked_of_worker.set(device)
    return function(shared, part.value)
