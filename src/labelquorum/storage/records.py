"""Stores a dataclass as a folder of JSON and safetensors, so that loading it runs no code."""

import json
from collections.abc import Iterator
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from pydantic import ConfigDict, TypeAdapter
from safetensors.numpy import save_file
from safetensors.torch import load_file

T = TypeVar("T")

FIELDS, ARRAYS = "fields.json", "arrays.safetensors"
CSR_PARTS = ("data", "indices", "indptr", "shape")


def save_record(record: Any, folder: Path) -> None:
    plain, arrays = {}, {}
    for path, value in _leaves(record):
        if isinstance(value, np.ndarray):
            arrays[path] = np.ascontiguousarray(value)
        elif isinstance(value, sp.csr_array):
            arrays |= {f"{path}:{part}": np.array(getattr(value, part)) for part in CSR_PARTS}
        else:
            plain[path] = value
    folder.mkdir(parents=True)
    (folder / FIELDS).write_text(json.dumps(plain, indent=1, default=asdict))
    save_file(arrays, folder / ARRAYS)
    (folder / ARRAYS).chmod((folder / FIELDS).stat().st_mode)  # safetensors leaves it private


def load_record(kind: type[T], folder: Path) -> T:
    """Arrays are mapped, and take memory only as they are read."""
    arrays = {path: tensor.numpy() for path, tensor in load_file(folder / ARRAYS).items()}
    leaves = json.loads((folder / FIELDS).read_text()) | arrays
    for path in {key.partition(":")[0] for key in leaves if ":" in key}:
        *parts, shape = (leaves.pop(f"{path}:{part}") for part in CSR_PARTS)
        leaves[path] = sp.csr_array(tuple(parts), shape=tuple(shape))
    tree: dict[str, Any] = {}
    for path, value in leaves.items():
        *parents, name = path.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    # Pydantic takes a configuration for a list of dataclasses, but not for a bare one.
    config = ConfigDict(arbitrary_types_allowed=True)
    return TypeAdapter(list[kind], config=config).validate_python([tree])[0]  # type: ignore[valid-type]


def _leaves(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field in fields(record):
        value = getattr(record, field.name)
        if is_dataclass(value):
            yield from _leaves(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, value
