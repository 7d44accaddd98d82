"""Removes old runs, what failed runs left behind, and the cache. Never `latest`."""

import re
import shutil
from pathlib import Path, PurePosixPath

from labelquorum.errors import InputError
from labelquorum.storage.cache import cache_folder
from labelquorum.storage.remote import is_remote, reaching
from labelquorum.storage.runs import Runs

# Only what has a Kedro version in its name is ours to remove.
VERSION_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d\d\.\d\d\.\d\d\.\d{3}Z")
VERSION = re.compile(rf"(\.|\.latest-)?{VERSION_NAME.pattern}")


def prune(out: str, keep: int) -> int:
    """Keep `latest`, the newest `keep` runs and all that they built on. Returns the bytes freed."""
    runs = Runs(out)
    if is_remote(out):
        return _prune_remote(out, keep) + (runs.folder.is_dir() and prune_local(runs, keep))
    if not (runs.folder / ".lock").exists() and not runs.finished():
        raise InputError(f"{out} holds no runs")
    return prune_local(runs, keep)


def prune_local(runs: Runs, keep: int) -> int:
    with runs.locked(alone=True):
        folder = runs.folder
        kept = {(folder / "latest").resolve().name, *runs.finished()[-keep:]} & {*runs.finished()}
        used = {(name, version) for run in kept for name, version in runs.versions(run).items()}
        # Runs go first, so that an interrupted pruning leaves none that lacks its datasets.
        old = [path for path in folder.glob("runs/*") if path.name not in kept]
        old += folder.glob(".latest-*")
        old += [p for p in folder.glob("0*/*/*") if (p.parent.stem, p.name) not in used]
        for record in folder.glob("stages/" + "?" * 64 + ".json"):
            if not set(VERSION_NAME.findall(record.read_text())) & {version for _, version in used}:
                record.unlink()
        return sum(remove(path) for path in old if VERSION.fullmatch(path.name))


def _prune_remote(out: str, keep: int) -> int:
    """Runs newer than `latest` stay, as they may be on their way up."""
    with reaching(out) as (store, path):
        latest = PurePosixPath(store.read_text(f"{path}/latest").strip()).name
        names = (PurePosixPath(entry).name for entry in store.ls(f"{path}/runs", detail=False))
        older = sorted(name for name in names if VERSION.fullmatch(name) and name <= latest)
        freed = 0
        for name in older[:-keep]:
            freed += store.du(f"{path}/runs/{name}")
            store.rm(f"{path}/runs/{name}", recursive=True)
    return freed


def prune_cache() -> int:
    """The embeddings, and the working folders of remote runs."""
    freed = sum(map(remove, cache_folder().glob("?" * 32 + ".sqlite*")))
    for folder in cache_folder().glob("remote/" + "?" * 32):
        with Runs(str(folder)).locked(alone=True):
            freed += remove(folder)
    return freed


def remove(path: Path) -> int:
    if path.is_symlink() or not path.is_dir():
        size = path.lstat().st_size
        path.unlink()
        return size
    size = sum(inside.lstat().st_size for inside in path.rglob("*") if inside.is_file())
    shutil.rmtree(path.rename(path.with_name("." + path.name.lstrip("."))))  # whole or hidden
    return size
