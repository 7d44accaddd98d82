"""A runner that skips a node if an earlier run, even a killed one, has its outputs already.

A node's fingerprint is a hash of the code, its parameters and the content of its inputs. Outputs
are hashed again before they are trusted.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from kedro.io import AbstractVersionedDataset, Version
from kedro.pipeline import Node, Pipeline
from kedro.runner import SequentialRunner
from kedro.runner.task import Task

from labelquorum.encoders import pretrained
from labelquorum.errors import InputError
from labelquorum.sources import is_users_function
from labelquorum.storage.prune import remove
from labelquorum.storage.runs import Runs

LIBRARIES = ["kornia", "numpy", "pandas", "pillow", "scikit-learn", "scipy", "torch"]
LIBRARIES += ["onnxruntime", "sentence-transformers", "torch-geometric", "transformers"]


class ReusingRunner(SequentialRunner):
    def __init__(self, on_node: Callable[[Node, bool], None]) -> None:
        """`on_node(node, reused)` is called as each node starts, and again if it is reused."""
        super().__init__()
        self.on_node = on_node

    def _run(
        self, pipeline: Pipeline, catalog: Any, hook_manager: Any = None, run_id: str | None = None
    ) -> None:
        self.catalog, self.digest = catalog, cache(digest)
        self.records = Runs(catalog.load("params:out")).folder / "stages"
        for node in pipeline.nodes:
            self.on_node(node, False)
            task = Task(node, catalog, False, hook_manager, run_id)
            if not self._is_stored(node):
                task.execute()
            elif self._is_volatile(node):
                self._run_and_keep_one_copy(task)
            elif self._restore(key := self._fingerprint(node, node.inputs), node):
                self.on_node(node, True)
            else:
                pretrained.consulted.clear()
                task.execute()
                self._record(key, node)

    def _is_stored(self, node: Node) -> bool:
        datasets = (name for name in node.inputs + node.outputs if not name.startswith("params:"))
        return all(isinstance(self.catalog[name], AbstractVersionedDataset) for name in datasets)

    def _is_volatile(self, node: Node) -> bool:
        """Whether it reads something that no fingerprint covers: files, or the user's code."""
        if node.name == "infer_labels":
            return any(map(is_users_function, self.catalog.load("params:sources")))
        ours = node.func.__module__.startswith("labelquorum.")
        return not ours or bool({"params:data", "params:out"} & set(node.inputs))

    def _run_and_keep_one_copy(self, task: Task) -> None:
        task.execute()
        made = [self._path(name).parent for name in task.node.outputs]
        if self._restore(key := self._fingerprint(task.node, task.node.outputs), task.node):
            for folder in made:
                remove(folder)
        else:
            pretrained.consulted.clear()
            self._record(key, task.node)

    def _path(self, name: str) -> Path:
        return Path(self.catalog[name]._get_load_path())

    def _fingerprint(self, node: Node, names: Iterable[str]) -> str:
        parts = {
            name: self.catalog.load(name) if ":" in name else self.digest(self._path(name))
            for name in names
        }
        text = json.dumps([code_version(), node.name, parts], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def _record(self, key: str, node: Node) -> None:
        paths = {name: self._path(name) for name in node.outputs}
        record = {
            "outputs": {name: [p.parent.name, self.digest(p)] for name, p in paths.items()},
            "models": pretrained.consulted,
        }
        self.records.mkdir(exist_ok=True)
        (self.records / f"{key}.json").write_text(json.dumps(record))

    def _restore(self, key: str, node: Node) -> bool:
        """A record that is missing, cut short or out of date is no record."""
        if not self.catalog.load("params:reuse"):
            return False
        try:
            record = json.loads((self.records / f"{key}.json").read_text())
            for name, revision in record["models"].items():
                if pretrained.Pretrained.find(name, "hf").revision != revision:
                    return False
            for name in node.outputs:
                made_by, expected = record["outputs"][name]
                if self.digest(Path(self.catalog[name]._get_versioned_path(made_by))) != expected:
                    return False
        except (OSError, ValueError, KeyError, InputError):
            return False
        for name in node.outputs:
            dataset = self.catalog[name]
            dataset._version = Version(record["outputs"][name][0], dataset._version.save)
        return True


def digest(path: Path) -> str:
    """Of a file, or of a folder's files and their names."""
    if path.is_dir():
        parts = {inside.name: digest(inside) for inside in sorted(path.iterdir())}
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_version() -> list[str]:
    files = sorted(Path(__file__).parents[1].rglob("*"))
    parts = [digest(path) for path in files if path.suffix in (".py", ".html", ".so")]
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            parts.append(f"{library} {version(library)}")
    return parts
