"""Errors that a user can mend. The commands show them as one line, with no traceback."""

import difflib
import importlib
import re
from collections.abc import Collection
from itertools import islice
from types import ModuleType

# All before the last @ of a URL. A password that was typed in as it is may hold a slash or an @.
CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]*)@")
# A URL's query. Libraries also quote the path and the query without the host.
QUERY = re.compile(r"(/[^\s/?]*\?)[^\s=]*=\S*[^\s'\",:.)}\]]")


class InputError(ValueError):
    """The data, the parameters or the installation is at fault, and the message says how."""

    def __init__(self, message: str) -> None:
        super().__init__(hide_secrets(message))


def hide_secrets(text: str) -> str:
    """Blank the parts of each URL in `text` that may hold a password or a token."""
    return QUERY.sub(r"\1***", CREDENTIALS.sub("***@", text))


def examples(values: Collection[object], limit: int = 3) -> str:
    """Return the first few values, for a message."""
    shown = ", ".join(repr(hide_secrets(str(value))[:60]) for value in islice(values, limit))
    return f"{shown}, ..." if len(values) > limit else shown


def one_line(error: BaseException) -> str:
    """Return a library's message, cut short to stand in one of ours."""
    return " ".join(hide_secrets(str(error)).split())[:300] or type(error).__name__


def refuse(offenders: Collection[object], where: object, what: str, remedy: str = "") -> None:
    """If there are offenders, raise an error with their place, their count and a few of them."""
    if len(offenders):
        raise InputError(
            f"{where}: {what} ({len(offenders)}: {examples(offenders)}). {remedy}".strip()
        )


def check_choice(what: str, name: str, known: Collection[str]) -> str:
    if name in known:
        return name
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {examples(known, 50)}"
    raise InputError(f"no {what} {name!r}; {hint}")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        command = f"pip install '.[{extra}]'"
        raise InputError(
            f"{error.name} is missing: run {command} in LabelQuorum's folder"
        ) from error
