"""Input at fsspec URLs. It is fetched once, and then read as any local file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import fsspec

from labelquorum.errors import InputError, one_line

_fetched: dict[str, Path] = {}
_scratch: list[tempfile.TemporaryDirectory] = []


def is_remote(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


@contextmanager
def reaching(url: str) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    """The file system and the path in it. Each store has errors of its own, which become one."""
    try:
        store, path = fsspec.url_to_fs(url)
        store.invalidate_cache()
        yield store, path
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{url} does not exist") from error
    except Exception as error:
        raise InputError(f"{url}: {one_line(error)}") from error


def local(location: str | Path) -> Path:
    """A path as it is, or a copy of the file or folder at a URL, which lasts until `release`."""
    if not is_remote(url := str(location)):
        return Path(url.removeprefix("file://")).expanduser()
    if url not in _fetched:
        with reaching(url) as (store, path):
            name = PurePosixPath(path.partition("?")[0]).name
            store.get(path, str(copy := scratch() / name), recursive=store.isdir(path))
        _fetched[url] = copy
    return _fetched[url]


def scratch() -> Path:
    """An empty folder for a download."""
    _scratch.append(tempfile.TemporaryDirectory(prefix="labelquorum-"))
    return Path(_scratch[-1].name)


def release() -> None:
    _fetched.clear()
    while _scratch:
        _scratch.pop().cleanup()
