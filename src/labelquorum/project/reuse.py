"""A runner that skips a node if an earlier run, even a killed one, has its outputs already.

A node's fingerprint is a hash of the code, its parameters and the content of its inputs. Outputs
are hashed again before they are trusted.
"""

import gc
import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from kedro.io import AbstractVersionedDataset, Version
from kedro.pipeline import Node, Pipeline
from kedro.runner import AbstractRunner

from labelquorum.encoders import pretrained
from labelquorum.errors import InputError
from labelquorum.sources import must_be_named
from labelquorum.storage.runs import Runs
from labelquorum.storage.written import digest

LIBRARIES = ["kornia", "numpy", "pandas", "pillow", "scikit-learn", "scipy", "torch"]
LIBRARIES += ["onnxruntime", "sentence-transformers", "transformers"]
LIBRARIES += ["scikit-network"]


class ReusingRunner(AbstractRunner):
    """Hands the nodes that must run to `runner`, one at a time.

    Two nodes at once would draw from PyTorch's one seeded generator in turns, and the labels would
    not repeat. `on_node(node, reused)` is called as each node starts, and again if it is reused.
    """

    def __init__(self, runner: AbstractRunner, on_node: Callable[[Node, bool], None]) -> None:
        super().__init__()
        self.runner, self.on_node = runner, on_node

    def _get_executor(self, max_workers: int) -> None:
        """Kedro asks for a pool here. The inner runner has its own."""

    def _run(
        self, pipeline: Pipeline, catalog: Any, hook_manager: Any = None, run_id: str | None = None
    ) -> None:
        self.catalog, self.digest = catalog, cache(digest)
        self.records = Runs(catalog.load("params:out")).folder / "stages"
        for node in pipeline.nodes:
            self.on_node(node, False)
            execute = partial(self.runner.run, Pipeline([node]), catalog, hook_manager, run_id)
            if not self._is_stored(node):
                execute()
            elif self._is_volatile(node):
                execute()
                self._keep_one_copy(node)
            else:
                self._reuse_or_execute(node, execute)
            gc.collect(1)  # a young cycle may hold the node's inputs, which can be gigabytes

    def _reuse_or_execute(self, node: Node, execute: Callable[[], object]) -> None:
        key = self._fingerprint(node, node.inputs)
        if self._restore(key, node):
            self.on_node(node, True)
        else:
            pretrained.consulted.clear()
            execute()
            self._record(key, node)

    def _is_stored(self, node: Node) -> bool:
        datasets = (name for name in node.inputs + node.outputs if not name.startswith("params:"))
        return all(isinstance(self.catalog[name], AbstractVersionedDataset) for name in datasets)

    def _is_volatile(self, node: Node) -> bool:
        """Return whether it reads what no fingerprint covers: files, code or an endpoint."""
        if node.name == "infer_labels":
            return any(map(must_be_named, self.catalog.load("params:sources")))
        ours = node.func.__module__.startswith("labelquorum.")
        return not ours or bool({"params:data", "params:out"} & set(node.inputs))

    def _keep_one_copy(self, node: Node) -> None:
        """Remove the outputs that a node has just written, if an earlier run has the same."""
        just_written = [self._path(name).parent for name in node.outputs]
        key = self._fingerprint(node, node.outputs)
        if self._restore(key, node):
            for folder in just_written:
                shutil.rmtree(folder)
        else:
            pretrained.consulted.clear()
            self._record(key, node)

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
        """Point the node's outputs at an earlier run's, and return whether those are whole."""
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
        except OSError, ValueError, KeyError, InputError:
            return False
        for name in node.outputs:
            dataset = self.catalog[name]
            dataset._version = Version(record["outputs"][name][0], dataset._version.save)
        return True


@cache
def code_version() -> list[str]:
    """Return the hashes of the package's files, and the versions of its libraries."""
    files = sorted(Path(__file__).parents[1].rglob("*"))
    parts = [digest(path) for path in files if path.suffix in (".py", ".html", ".so")]
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            parts.append(f"{library} {version(library)}")
    return parts
