"""Input at fsspec URLs. It is fetched once, and then read as any local file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import fsspec

from labelquorum.errors import InputError, hide_secrets, one_line

_fetched: dict[str, Path] = {}
_scratch: list[tempfile.TemporaryDirectory] = []


def is_remote(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


@contextmanager
def reaching(url: str) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    """Yield the file system and the path in it. Any error of the store becomes an InputError."""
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
    """Return a path as it is, or a copy of what is at a URL. A copy lasts until `release`."""
    url = str(location)
    if not is_remote(url):
        return Path(url.removeprefix("file://")).expanduser()
    if url not in _fetched:
        with reaching(url) as (store, path):
            copy = scratch() / PurePosixPath(hide_secrets(path).partition("?")[0]).name
            store.get(path, str(copy), recursive=store.isdir(path))
        _fetched[url] = copy
    return _fetched[url]


def scratch() -> Path:
    """Return an empty folder for a download, which lasts until `release`."""
    _scratch.append(tempfile.TemporaryDirectory(prefix="labelquorum-"))
    return Path(_scratch[-1].name)


def release() -> None:
    """Remove every download."""
    _fetched.clear()
    while _scratch:
        _scratch.pop().cleanup()
