"""Removes old runs, what failed runs left behind, and the cache.

It never removes `latest`, or a file that a person added to a run's folder or changed there.
"""

import logging
import re
import shutil
from contextlib import suppress
from pathlib import Path, PurePosixPath

import yaml

from labelquorum.errors import InputError
from labelquorum.storage.cache import cache_folder
from labelquorum.storage.remote import is_remote, local, reaching, release
from labelquorum.storage.runs import Runs
from labelquorum.storage.written import (
    MANIFEST,
    RUN_NAME,
    VERSION,
    VERSIONS,
    files_in,
    is_blank_review,
    is_untouched,
    read_versions,
)

log = logging.getLogger(__name__)

CATALOG = Path(__file__).parents[1] / "conf/base/catalog.yml"
HEX = "[0-9a-f]"
# What a catalog entry that is a folder holds. The last is what safetensors leaves when killed.
ENTRY_FILE = r"fields\.json|arrays\.safetensors|labels(\.\w+)+|\.tmp\w{6}"


def prune(out: str, keep: int) -> int:
    """Keep `latest`, the newest `keep` runs and all that they built on. Return the bytes freed."""
    runs = Runs(out)
    if is_remote(out):
        freed = _prune_remote(runs, keep)
        return freed + (prune_local(runs, keep) if runs.folder.is_dir() else 0)
    if not (runs.folder / ".lock").exists() and not runs.finished():
        raise InputError(f"{out} holds no runs")
    return prune_local(runs, keep)


def prune_local(runs: Runs, keep: int) -> int:
    with runs.locked(alone=True):
        kept = [runs.folder / "runs" / run for run in runs.finished()[-keep:]]
        latest = runs.latest_folder()
        return _remove_all_but([*kept, latest] if latest else kept, runs)


def prune_cache() -> int:
    """Remove the embeddings, and the working folders of remote runs. Return the bytes freed."""
    freed = 0
    for suffix in (".sqlite", ".sqlite-journal"):
        freed += sum(map(_unlink, cache_folder().glob(HEX * 32 + suffix)))
    for folder in cache_folder().glob(f"remote/{HEX * 32}"):
        runs = Runs(str(folder))
        with runs.locked(alone=True):
            freed += _remove_all_but([], runs)
            for name in ("latest", ".lock"):
                (folder / name).unlink(missing_ok=True)
            _remove_empty_folders(folder)
    return freed


def _remove_all_but(kept: list[Path], runs: Runs) -> int:
    out, kept = runs.folder, [run.resolve() for run in kept]
    used = {pair for run in kept for pair in read_versions(run).items()}
    unused = [one for one in _stored_versions(runs) if (one.parent.stem, one.name) not in used]
    freed = 0
    # Runs go first, so that an interrupted pruning leaves none that lacks its datasets.
    for run in sorted(out.glob("runs/*")):
        if run.is_symlink() or not run.is_dir() or run.resolve() in kept:
            continue
        if RUN_NAME.fullmatch(run.name):
            freed += sum(_unlink(run / name) for name in _untouched_files(run, str(run)))
            _remove_empty_folders(run)
        elif re.fullmatch(rf"\.{VERSION}", run.name):  # a draft, which never became a run
            freed += sum(path.stat().st_size for path in files_in(run).values())
            shutil.rmtree(run)
    for link in out.glob(".latest-*"):
        if link.is_symlink() and RUN_NAME.fullmatch(link.name.removeprefix(".latest-")):
            link.unlink()
    for record in out.glob(f"stages/{HEX * 64}.json"):
        versions = set(re.findall(VERSION, record.read_text(errors="replace")))
        if versions and versions.isdisjoint(version for _, version in used):
            freed += _unlink(record)
    return freed + sum(map(_remove_stored_version, unused))


def _untouched_files(run: Path, shown: str) -> list[str]:
    """Return the files of a run that may go, in the order in which to remove them."""
    names = list(files_in(run))
    untouched = [name for name in names if is_untouched(run, name)]
    for name in names:
        if name not in untouched:
            log.warning("Kept %s/%s, which someone added or changed.", shown, name)
    # With the first, the run stops counting as finished. Until the last, pruning can resume.
    return sorted(untouched, key=lambda name: (name != VERSIONS, name == MANIFEST))


def _stored_versions(runs: Runs) -> list[Path]:
    """Return the folders `LAYER/ENTRY/VERSION` of our catalog, but not another Kedro project's."""
    entries = {entry.get("filepath") for entry in yaml.safe_load(CATALOG.read_text()).values()}
    recorded = {pair for run in runs.finished() for pair in runs.versions(run).items()}
    found = []
    for folder in runs.folder.glob("0*/*/*"):
        is_listed = folder.parent.relative_to(runs.folder).as_posix() in entries
        is_ours = is_listed or (folder.parent.stem, folder.name) in recorded
        if is_ours and re.fullmatch(rf"\.?{VERSION}", folder.name) and not folder.is_symlink():
            found.append(folder)
    return found


def _remove_stored_version(folder: Path) -> int:
    entry, freed = folder.parent.name, 0
    for name, path in files_in(folder).items():
        is_answered = name == "review.csv" and not is_blank_review(path)
        if re.fullmatch(rf"{re.escape(entry)}(/({ENTRY_FILE}))?", name) and not is_answered:
            freed += _unlink(path)
    _remove_empty_folders(folder)
    return freed


def _prune_remote(runs: Runs, keep: int) -> int:
    """Remove old runs from an object store. Those newer than `latest` may be on their way up."""
    latest, freed = runs.latest_version(), 0
    if latest is None:
        raise InputError(f"{runs.out} holds no runs")
    with reaching(runs.out) as (store, path):
        names = (PurePosixPath(entry).name for entry in store.ls(f"{path}/runs", detail=False))
        older = sorted(name for name in names if RUN_NAME.fullmatch(name) and name <= latest)
        finished = [name for name in older if store.exists(f"{path}/runs/{name}/{VERSIONS}")]
        for run in sorted(set(older) - set(finished[-keep:])):
            url = f"{runs.out.rstrip('/')}/runs/{run}"
            copy = local(url)  # only its content tells whether a file was changed
            for name in _untouched_files(copy, f"runs/{run}"):
                freed += (copy / name).stat().st_size
                store.rm_file(f"{path}/runs/{run}/{name}")
            release()
    return freed


def _unlink(path: Path) -> int:
    size = path.lstat().st_size
    path.unlink()
    return size


def _remove_empty_folders(top: Path) -> None:
    for folder in sorted([top, *top.rglob("*")], reverse=True):
        with suppress(OSError):  # it is a file, or it holds one
            folder.rmdir()
