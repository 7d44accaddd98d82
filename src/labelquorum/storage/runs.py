"""The runs under `out`: which dataset versions each is made of, and which is `latest`.

A run with a remote `out` works in a folder of the cache, and uploads its results.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from labelquorum.errors import InputError
from labelquorum.storage.cache import writable_cache_folder
from labelquorum.storage.filled_in import FILLED_IN, fetch_reviews, find_filled_in
from labelquorum.storage.given import GIVEN, hand_on
from labelquorum.storage.remote import is_remote, local, reaching
from labelquorum.storage.written import (
    MANIFEST,
    RUN_NAME,
    VERSION,
    VERSIONS,
    files_in,
    read_versions,
    write_manifest,
)

POINTER = re.compile(rf"(?:.*/)?runs/({RUN_NAME.pattern})/?\s*")  # what the link `latest` says
POINTER_BYTES = 4096  # no more of a file is read to see whether it is one


@dataclass(frozen=True)
class Runs:
    out: str

    @cached_property
    def folder(self) -> Path:
        if not is_remote(self.out):
            return local(self.out).absolute()
        key = hashlib.sha256(self.out.rstrip("/").encode()).hexdigest()[:32]
        return writable_cache_folder() / "remote" / key

    def check(self) -> None:
        """Create the folder, or refuse an `out` in which a run would harm something."""
        inside = self.folder.resolve()
        for above in (inside, *inside.parents):
            if above.parent.name == "runs" and (above / VERSIONS).exists():
                raise InputError(f"out={self.out} lies inside a finished run: choose another")
        if not self._may_replace_latest():
            raise InputError(
                f"{self.out.rstrip('/')}/latest is in the way of the link to the results: "
                "move it, or choose another out"
            )
        if is_remote(self.out):  # so that a run fails now, and not after the work
            with reaching(self.out) as (store, path):
                store.pipe_file(f"{path}/runs/.writable", b"")
        self.folder.mkdir(parents=True, exist_ok=True)

    def _may_replace_latest(self) -> bool:
        latest = self.folder / "latest"
        if not is_remote(self.out) and latest.is_dir() and not latest.is_symlink():
            return (latest / VERSIONS).exists() or not any(latest.iterdir())
        pointer = self._pointer()
        return not pointer or bool(POINTER.fullmatch(pointer))

    def _pointer(self) -> str:
        """Return what `latest` says. An object store, or a zip file, makes the link a text file."""
        if is_remote(self.out):
            with reaching(self.out) as (store, path):
                if not store.isfile(f"{path}/latest"):
                    return ""
                with store.open(f"{path}/latest") as file:
                    return file.read(POINTER_BYTES).decode(errors="replace")
        latest = self.folder / "latest"
        if latest.is_symlink():
            return str(latest.readlink())
        if not latest.is_file():
            return ""
        with latest.open(errors="replace") as file:
            return file.read(POINTER_BYTES)

    def latest_version(self) -> str | None:
        """Return the version of the run that `latest` names."""
        match = POINTER.fullmatch(self._pointer())
        return match[1] if match else None

    def latest_folder(self) -> Path | None:
        """Return the folder of the last results, also if a zip file has lost or copied the link."""
        places = [(self.folder / "latest").resolve()]  # now, as the link may move
        if not is_remote(self.out):
            places.append(self.folder / "runs" / str(self.latest_version()))
        for run in reversed(self.finished()):
            if (self.folder / "runs" / run / "metrics.json").exists():  # it reached its results
                places.append(self.folder / "runs" / run)
        return next((place for place in places if (place / VERSIONS).exists()), None)

    def latest(self, name: str) -> str | None:
        """Return the path or URL of a result of the last finished run, if it has that result."""
        if is_remote(self.out):
            version = self.latest_version()
            with reaching(self.out) as (store, path):
                found = version and store.exists(f"{path}/runs/{version}/{name}")
            return f"{self.out.rstrip('/')}/runs/{version}/{name}" if found else None
        folder = self.latest_folder()
        if folder is None and self.folder.name == "latest":  # the link itself was named
            folder = Runs(str(self.folder.parent)).latest_folder()
        return str(folder / name) if folder and (folder / name).exists() else None

    def finished(self) -> list[str]:
        """Return the versions of the finished runs, oldest first."""
        names = (path.parent.name for path in self.folder.glob(f"runs/*/{VERSIONS}"))
        return sorted(name for name in names if re.fullmatch(VERSION, name))

    def versions(self, run: str | None = None) -> dict[str, str]:
        """Return the version of each dataset that `run`, or else the newest, wrote or built on."""
        finished = self.finished()
        if run is not None and run not in finished:
            raise InputError(f"{self.folder / 'runs'} has no finished run {run}")
        return read_versions(self.folder / "runs" / (run or finished[-1])) if finished else {}

    def filled_in(self) -> dict[str, Path]:
        """Return the reviews and other spreadsheets that people saved among any run's results."""
        runs = fetch_reviews(self.out) if is_remote(self.out) else self.folder / "runs"
        return find_filled_in(runs)

    def given(self) -> Path | None:
        """Return the table of all the gold that the finished runs were given, if there is one."""
        location = self.latest(GIVEN)
        return local(location) if location else None

    @contextmanager
    def locked(self, alone: bool = False) -> Iterator[None]:
        """Lock the folder. Runs share it, and pruning needs it alone."""
        with (self.folder / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            except BlockingIOError:
                raise InputError(f"a run is using {self.out}: try again when it ends") from None
            yield

    def finish(
        self,
        run: str,
        versions: dict[str, str],
        results: dict[str, Path],
        metrics: dict[str, Any] | None,
    ) -> Path:
        """Record a run. One with results becomes `latest`, in a single step once all is there."""
        draft, folder = self.folder / "runs" / f".{run}", self.folder / "runs" / run
        draft.mkdir(parents=True)
        if results:
            self._move_copied_latest(run)
            earlier = {f"{FILLED_IN}/{name}": path for name, path in self.filled_in().items()}
            results = results | earlier
        for name, path in results.items():
            (draft / name).parent.mkdir(exist_ok=True)
            if name == GIVEN:
                hand_on(self.given(), path, run, draft / name)
            else:
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft / name)
        if metrics is not None:
            (draft / "metrics.json").write_text(json.dumps(metrics, indent=2))
        (draft / VERSIONS).write_text(json.dumps(versions, indent=2))
        write_manifest(draft)
        for path in [*draft.rglob("*"), draft]:
            _flush(path)
        draft.rename(folder)
        if results and is_remote(self.out):
            self._upload(folder)
        if results:
            self._link_latest(run)
        return folder

    def _move_copied_latest(self, run: str) -> None:
        """Move a `latest` that has become a folder among the runs. It may hold someone's work."""
        latest = self.folder / "latest"
        if latest.is_symlink() or not latest.is_dir():
            return
        if any(latest.iterdir()):
            latest.rename(self.folder / "runs" / f"{run}-latest")
            self._link_latest(f"{run}-latest")
        else:
            latest.rmdir()

    def _link_latest(self, name: str) -> None:
        link = self.folder / f".latest-{name}"
        link.symlink_to(f"runs/{name}")
        link.replace(self.folder / "latest")

    def _upload(self, folder: Path) -> None:
        """Send the manifest first, so that pruning can tell what a broken upload has left."""
        files = files_in(folder)
        with reaching(self.out) as (store, path):
            for name in sorted(files, key=lambda name: (name != MANIFEST, name == VERSIONS)):
                # Paths in lists are taken as they are, and not as patterns.
                store.put([str(files[name])], [f"{path}/runs/{folder.name}/{name}"])
            store.pipe_file(f"{path}/latest", f"runs/{folder.name}".encode())


def runs_at(location: str) -> Runs | None:
    """Return the runs if `location` is an `out`, its `latest`, or a folder that may become one."""
    out = re.sub(r"(?<=.)/latest/?$", "", location)
    if is_remote(out):
        with reaching(out) as (store, path):
            is_out = store.exists(f"{path}/runs") or not store.exists(path)
    elif local(out).is_dir():
        names = {entry.name for entry in local(out).iterdir()}
        is_out = not names or bool(names & {".lock", "runs"})
    else:  # a bare word is more likely a column's name with a typo
        is_out = not os.path.lexists(local(out)) and "/" in location
    return Runs(out) if is_out else None


def _flush(path: Path) -> None:
    """Write to the disk, so that a power cut cannot leave `latest` on files that are not there."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
