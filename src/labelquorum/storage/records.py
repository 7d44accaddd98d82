"""Stores a dataclass as a folder of JSON and safetensors, so that loading it runs no code.

A field's key is its dotted path, such as `classifier.bias`. An array inside a list or a dict gets a
numbered key, and `{"$array": key}` takes its place in the JSON.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from pydantic import ConfigDict, TypeAdapter
from safetensors.numpy import save_file
from safetensors.torch import load_file

FIELDS, ARRAYS = "fields.json", "arrays.safetensors"
CHECKSUM, PLACEHOLDER = "$sha256", "$array"
CSR_PARTS = ("data", "indices", "indptr", "shape")


def save_record(record: Any, folder: Path, *, checksum: bool = True) -> None:
    """Write `record` into a new folder. With `checksum`, loading it will notice any damage."""
    plain: dict[str, Any] = {}
    arrays: dict[str, np.ndarray] = {}

    def as_json(value: Any) -> Any:
        if isinstance(value, np.ndarray | sp.csr_array):
            key = f"${len(arrays)}"
            arrays.update(_dense_parts(key, value))
            return {PLACEHOLDER: key}
        return {field.name: getattr(value, field.name) for field in fields(value)}

    for path, value in _leaves(record):
        if isinstance(value, np.ndarray | sp.csr_array):
            arrays.update(_dense_parts(path, value))
        else:
            plain[path] = value
    # With an indent, json's encoder is a reference cycle, which would keep the arrays in memory.
    plain = json.loads(json.dumps(plain, default=as_json))
    folder.mkdir(parents=True)
    save_file(arrays, folder / ARRAYS)
    if checksum:
        plain[CHECKSUM] = _checksum(plain, folder)
    (folder / FIELDS).write_text(json.dumps(plain, indent=1))
    (folder / ARRAYS).chmod((folder / FIELDS).stat().st_mode)  # safetensors leaves it private


def load_record[T](kind: type[T], folder: Path) -> T:
    """Read a record, or raise ValueError if it does not match its checksum.

    The arrays are mapped, so they take memory only as they are used.
    """
    text = (folder / FIELDS).read_text()
    plain = json.loads(text)
    expected = plain.pop(CHECKSUM, None)
    if expected is not None and expected != _checksum(plain, folder):
        raise ValueError("its files do not match their checksum")
    arrays = _load_arrays(folder)
    nested = {key: arrays.pop(key) for key in list(arrays) if key.startswith("$")}
    if nested:
        plain = json.loads(text, object_hook=lambda one: nested.get(str(one.get(PLACEHOLDER)), one))
        plain.pop(CHECKSUM, None)
    tree: dict[str, Any] = {}
    for path, value in (plain | arrays).items():
        *parents, name = path.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    # Pydantic takes a configuration for a list of dataclasses, but not for a bare one.
    config = ConfigDict(arbitrary_types_allowed=True)
    return TypeAdapter(list[kind], config=config).validate_python([tree])[0]  # type: ignore[valid-type]


def _leaves(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each field that is no dataclass itself."""
    for field in fields(record):
        value = getattr(record, field.name)
        if is_dataclass(value):
            yield from _leaves(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, value


def _dense_parts(key: str, array: np.ndarray | sp.csr_array) -> dict[str, np.ndarray]:
    if isinstance(array, np.ndarray):
        return {key: np.ascontiguousarray(array)}
    return {f"{key}:{part}": np.array(getattr(array, part)) for part in CSR_PARTS}


def _load_arrays(folder: Path) -> dict[str, Any]:
    arrays: dict[str, Any] = {key: one.numpy() for key, one in load_file(folder / ARRAYS).items()}
    for key in {key.partition(":")[0] for key in arrays if ":" in key}:
        *parts, shape = (arrays.pop(f"{key}:{part}") for part in CSR_PARTS)
        arrays[key] = sp.csr_array(tuple(parts), shape=tuple(shape))
    return arrays


def _checksum(plain: dict[str, Any], folder: Path) -> str:
    """Hash the arrays' file and the fields' values, but not the layout of their JSON."""
    with (folder / ARRAYS).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(plain).encode())
    return digest.hexdigest()
