"""Tells from a path whether it is a table, and finds the tables in a folder."""

import re
from pathlib import Path

from labelquorum.errors import InputError

FORMATS = "Parquet, CSV, TSV, JSON, JSON Lines or xlsx"  # for messages
DELIMITED = (".csv", ".tsv", ".txt")
JSON = (".jsonl", ".ndjson", ".json")
AMBIGUOUS = (".txt", ".json")  # these may as well be notes or settings


def suffix_of(path: str | Path) -> str:
    """Return the suffix that gives the format: `.csv` for both `a.CSV` and `a.csv.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def is_table(name: str | Path) -> bool:
    """Tell whether `name` ends as the file of a table does. The file need not exist."""
    return suffix_of(name) in (".parquet", ".xlsx", *DELIMITED, *JSON)


def is_parquet(path: Path) -> bool:
    """Tell whether `path` is a Parquet file, or a folder of Parquet parts."""
    if suffix_of(path) == ".parquet":
        return True
    if not path.is_dir():
        return False
    entries = _visible(path)
    return bool(entries) and all(_is_part(entry) for entry in entries)


def parquet_parts(path: Path) -> list[Path]:
    """Return the files of a Parquet table, ordered by name, with `part.2` before `part.10`."""
    if not path.is_dir():
        return [path]
    entries = sorted(filter(_is_part, _visible(path)), key=_natural_order)
    return [part for entry in entries for part in parquet_parts(entry)]


def find_table(folder: Path, stem: str, suffixes: tuple[str, ...] | None = None) -> Path | None:
    """Return the table in `folder` that is called `stem`. With `suffixes`, the file with one of
    those."""
    named = [
        path
        for path in sorted(folder.iterdir())
        if path.name.lower().removesuffix(".gz") == stem + suffix_of(path)
    ]
    if suffixes:
        found = [path for path in named if path.suffix.lower() in suffixes]
    else:
        tables = [path for path in named if is_table(path) or is_parquet(path)]
        found = [path for path in tables if suffix_of(path) not in AMBIGUOUS] or tables
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}: keep one")
    return found[0] if found else None


def find_items(data: Path) -> Path | None:
    """Return the table of items: `data` itself, or its `items`. None for any other folder."""
    if not data.is_dir():
        return data
    return find_table(data, "items") or (data if is_parquet(data) else None)


def _visible(folder: Path) -> list[Path]:
    """Leave out what Spark and its like keep beside the parts, such as `_SUCCESS`."""
    return [path for path in folder.iterdir() if not path.name.startswith((".", "_"))]


def _is_part(path: Path) -> bool:
    """Tell whether `path` is a Parquet file, or a partition such as `year=2026`."""
    if path.is_dir():
        return "=" in path.name and is_parquet(path)
    return suffix_of(path) == ".parquet"


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)
