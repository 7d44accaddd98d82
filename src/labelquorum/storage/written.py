"""Tells the files that LabelQuorum wrote from those that a person added or changed."""

import csv
import hashlib
import json
import re
from pathlib import Path, PurePath

VERSIONS = "versions.json"  # in a run's folder: the version of each catalog entry
MANIFEST = ".written.json"  # in a run's folder: the digest of each file, as it was written
VERSION = r"\d{4}-\d\d-\d\dT\d\d\.\d\d\.\d\d\.\d{3}Z"  # Kedro's name for a run
# A `latest` that had become a folder is kept among the runs, with the suffix `-latest`.
RUN_NAME = re.compile(rf"{VERSION}(-latest)?")
RESULT_PATH = re.compile(rf"(^|/)(mlruns|runs/\.?{RUN_NAME.pattern}|0\d_\w+/[^/]+/\.?{VERSION})/")
GENERATED = re.compile(
    r"labels\.parquet|metrics\.json|report\.html|(sources|confusions|classes|comparison)\.csv"
    r"|model/(fields\.json|arrays\.safetensors)"
)


def is_result(path: PurePath) -> bool:
    """Return whether a path, relative to a folder of data, leads into the results of any run."""
    return bool(RESULT_PATH.search(path.as_posix()))


def digest(path: Path) -> str:
    """Hash a file, or a folder's files and their names."""
    if path.is_dir():
        parts = {inside.name: digest(inside) for inside in sorted(path.iterdir())}
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_in(folder: Path) -> dict[str, Path]:
    """Return the files at any depth by their relative paths. Links are left out."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and not path.is_symlink())
    return {path.relative_to(folder).as_posix(): path for path in files}


def write_manifest(run: Path) -> None:
    digests = {name: digest(path) for name, path in files_in(run).items()}
    (run / MANIFEST).write_text(json.dumps(digests, indent=2))


def read_versions(run: Path) -> dict[str, str]:
    return json.loads((run / VERSIONS).read_text())


def is_untouched(run: Path, name: str) -> bool:
    """Return whether the file `name` in a run's folder is as LabelQuorum wrote it."""
    if name in (MANIFEST, VERSIONS):
        return True
    try:
        if (run / MANIFEST).exists():
            return json.loads((run / MANIFEST).read_text()).get(name) == digest(run / name)
        # Version 0.2 wrote no manifest, but on a local disk its layers hold a copy of each result.
        copies = _copies_in_layers(run)
        if copies and name != "metrics.json":
            return name in copies and digest(copies[name]) == digest(run / name)
        return bool(GENERATED.fullmatch(name)) or is_blank_review(run / name)
    except OSError, ValueError:  # with no evidence either way, the file counts as a person's
        return False


def is_blank_review(path: Path) -> bool:
    """Return whether this is a `review.csv` in which no label is filled in."""
    if path.name != "review.csv":
        return False
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return all(row["label"] == "" for row in csv.DictReader(file))
    except KeyError, ValueError, csv.Error:  # a spreadsheet has saved it in its own way
        return False


def _copies_in_layers(run: Path) -> dict[str, Path]:
    """Return the files of the catalog entries that a run used, by their names among its results."""
    copies: dict[str, Path] = {}
    for entry, version in read_versions(run).items():
        for folder in run.parents[1].glob(f"0*/{entry}*/{version}"):
            if folder.parent.stem == entry:
                copies |= files_in(folder)
    return {re.sub(r"^(labelled_\w+/|batch_)", "", name): path for name, path in copies.items()}
