"""The finished runs under `out`: which dataset versions each is made of, and which is `latest`."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labelquorum.errors import InputError

VERSIONS = "versions.json"


@dataclass(frozen=True)
class Runs:
    out: Path

    def check(self) -> None:
        latest = self.out / "latest"
        self.out.mkdir(parents=True, exist_ok=True)
        if latest.exists() and not latest.is_symlink():
            raise InputError(
                f"{latest} is in the way of the link to the results: move it, or choose another out"
            )

    def versions(self, run: str | None = None) -> dict[str, str]:
        """The version of each dataset that `run` wrote or built on; by default, the newest's."""
        finished = sorted(path.parent.name for path in self.out.glob(f"runs/[0-9]*/{VERSIONS}"))
        if run is not None and run not in finished:
            raise InputError(f"{self.out / 'runs'} has no finished run {run}")
        if not finished:
            return {}
        return json.loads((self.out / "runs" / (run or finished[-1]) / VERSIONS).read_text())

    def finish(
        self,
        run: str,
        versions: dict[str, str],
        results: list[Path],
        metrics: dict[str, Any] | None,
    ) -> Path:
        """Record a run. One with results becomes `latest`, in a single rename once all is there."""
        draft, folder = self.out / "runs" / f".{run}", self.out / "runs" / run
        draft.mkdir(parents=True)
        for path in results:
            (shutil.copytree if path.is_dir() else shutil.copy)(path, draft / path.name)
        if metrics is not None:
            (draft / "metrics.json").write_text(json.dumps(metrics, indent=2))
        (draft / VERSIONS).write_text(json.dumps(versions, indent=2))
        draft.rename(folder)
        if results:
            (link := self.out / f".latest-{run}").symlink_to(folder.relative_to(self.out))
            link.replace(self.out / "latest")
        return folder
