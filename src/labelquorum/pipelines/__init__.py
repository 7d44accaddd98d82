"""Kedro's nodes. Each names a function, its inputs and its outputs, and does no I/O of its own,
except where it reads the user's input."""

from collections.abc import Iterable

from labelquorum.readers.options import InputOptions

INPUT_OPTIONS = list(InputOptions.model_fields)


def wired(datasets: Iterable[str], parameters: Iterable[str] = ()) -> dict[str, str]:
    """Return a node's inputs, for a function whose arguments have the same names."""
    return {name: name for name in datasets} | {name: f"params:{name}" for name in parameters}
