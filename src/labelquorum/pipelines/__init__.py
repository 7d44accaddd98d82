"""A module per stage. A node is a few lines over library functions, and does no I/O of its own,
except where it reads the user's input."""

from collections.abc import Iterable

from labelquorum.parameters import InputOptions


def wired(datasets: Iterable[str], parameters: Iterable[str] = ()) -> dict[str, str]:
    """A node's inputs, for a function whose arguments have the same names."""
    return {name: name for name in datasets} | {name: f"params:{name}" for name in parameters}


INPUT_OPTIONS = list(InputOptions.model_fields)
