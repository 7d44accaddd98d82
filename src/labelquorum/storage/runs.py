"""The runs under `out`: which dataset versions each is made of, and which is `latest`.

A run with a remote `out` works in a folder of the cache, and uploads its results.
"""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from labelquorum.errors import InputError
from labelquorum.storage.cache import cache_folder
from labelquorum.storage.remote import is_remote, local, reaching

VERSIONS = "versions.json"


@dataclass(frozen=True)
class Runs:
    out: str

    @cached_property
    def folder(self) -> Path:
        if not is_remote(self.out):
            return local(self.out).absolute()
        key = hashlib.sha256(self.out.rstrip("/").encode()).hexdigest()[:32]
        return cache_folder() / "remote" / key

    def check(self) -> None:
        latest = self.folder / "latest"
        if latest.exists() and not latest.is_symlink():
            raise InputError(
                f"{latest} is in the way of the link to the results: move it, or choose another out"
            )
        for above in (inside := self.folder.resolve(), *inside.parents):
            if above.parent.name == "runs" and (above / VERSIONS).exists():
                raise InputError(f"out={self.out} lies inside a finished run: choose another")
        if is_remote(self.out):  # found out now, and not after the work
            with reaching(self.out) as (store, path):
                store.pipe_file(f"{path}/runs/.writable", b"")
        self.folder.mkdir(parents=True, exist_ok=True)

    def latest(self, name: str) -> str | None:
        """The path or URL of a result of the last finished run, if it has that result."""
        if not is_remote(self.out):
            result = (self.folder / "latest" / name).resolve()  # now, as the link may move
            return str(result) if result.exists() else None
        with reaching(self.out) as (store, path):
            if not store.isfile(f"{path}/latest"):
                return None
            result_name = f"{store.read_text(f'{path}/latest').strip()}/{name}"
            found = store.exists(f"{path}/{result_name}")
        return f"{self.out.rstrip('/')}/{result_name}" if found else None

    def finished(self) -> list[str]:
        """Oldest first."""
        return sorted(path.parent.name for path in self.folder.glob(f"runs/[0-9]*/{VERSIONS}"))

    def versions(self, run: str | None = None) -> dict[str, str]:
        """The version of each dataset that `run` wrote or built on; by default, the newest's."""
        finished = self.finished()
        if run is not None and run not in finished:
            raise InputError(f"{self.folder / 'runs'} has no finished run {run}")
        if not finished:
            return {}
        return json.loads((self.folder / "runs" / (run or finished[-1]) / VERSIONS).read_text())

    @contextmanager
    def locked(self, alone: bool = False) -> Iterator[None]:
        """Runs share the folder, and pruning needs it alone. A lock ends with its process."""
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
        for name, path in results.items():
            (shutil.copytree if path.is_dir() else shutil.copy)(path, draft / name)
        if metrics is not None:
            (draft / "metrics.json").write_text(json.dumps(metrics, indent=2))
        (draft / VERSIONS).write_text(json.dumps(versions, indent=2))
        for path in [*draft.rglob("*"), draft]:
            _flush(path)
        draft.rename(folder)
        if results and is_remote(self.out):
            with reaching(self.out) as (store, remote):
                store.put(str(folder), f"{remote}/runs/{run}", recursive=True)
                store.pipe_file(f"{remote}/latest", f"runs/{run}".encode())
        if results:
            (link := self.folder / f".latest-{run}").symlink_to(folder.relative_to(self.folder))
            link.replace(self.folder / "latest")
        return folder


def _flush(path: Path) -> None:
    """To the disk, so that a power cut cannot leave `latest` on files that were never written."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
