"""Input at fsspec URLs. It is fetched once, and then read as any local file."""

import tempfile
from collections.abc import Iterable, Iterator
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
            if store.isdir(path):
                download(store, store.find(path), path, copy)
            else:
                store.get_file(path, str(copy))
        _fetched[url] = copy
    return _fetched[url]


def download(store: fsspec.AbstractFileSystem, files: Iterable[str], top: str, copy: Path) -> None:
    """Copy files under `top` into `copy`. The store's own `get` would take `[` for a pattern."""
    copy.mkdir()
    for file in files:
        name = PurePosixPath(file).relative_to(top)
        if not file.endswith("/") and ".." not in name.parts:  # S3 marks a folder by such a key
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            store.get_file(file, str(copy / name))


def scratch() -> Path:
    """Return an empty folder for a download, which lasts until `release`."""
    _scratch.append(tempfile.TemporaryDirectory(prefix="labelquorum-"))
    return Path(_scratch[-1].name)


def release() -> None:
    """Remove every download."""
    _fetched.clear()
    while _scratch:
        _scratch.pop().cleanup()
