"""Spreads work over a Dask cluster. Without a scheduler's address, nothing of Dask is imported."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from labelquorum.errors import InputError, import_extra, one_line

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 60  # seconds to wait for a first worker

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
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
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


def spread(function: Callable[[S, T], R], shared: S, parts: Iterable[T]) -> Iterator[R]:
    """`function(shared, part)` of each part, in order, with only a few parts in memory at once.

    The scheduler keeps each task's arguments, so the work of a worker that dies is done again.
    """
    if (client := _client.get()) is None:
        yield from (function(shared, part) for part in parts)
        return
    sent = client.submit(_unpack, _Packed(shared), pure=False)
    window = 2 * sum(client.nthreads().values())
    pending: deque[Any] = deque()
    for part in parts:
        pending.append(client.submit(_call, function, sent, _Packed(part), pure=False))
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


def _call(function: Callable[[Any, Any], Any], shared: Any, part: _Packed) -> Any:
    return function(shared, part.value)
