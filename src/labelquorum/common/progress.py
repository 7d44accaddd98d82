"""Progress of long loops. The library is silent; the commands set `reporter` to draw bars."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

reporter: Callable[[Sequence[Any], str], Iterable[Any]] | None = None


def track[T](steps: Sequence[T], description: str) -> Iterable[T]:
    """Return `steps` to loop over, with their progress shown if a command asked for that."""
    return reporter(steps, description) if reporter else steps
