"""Reads JSON Lines, or a JSON array of objects. Lists and objects in a cell stay as they are."""

import json
import re
from typing import Any

import pandas as pd

from labelquorum.errors import InputError

# A whole emoji is a pair of escapes. The group matches one that has lost its other half.
ESCAPES = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


def read_json(content: bytes, name: str, lines: bool) -> pd.DataFrame:
    """Return a row for each object in UTF-8 text. `lines` is whether the suffix promises JSON
    Lines."""
    content = ESCAPES.sub(lambda match: rb"\ufffd" if match[1] else match[0], content)
    try:
        records = _records(content, name, lines)
    except json.JSONDecodeError as error:
        raise InputError(f"{name} cannot be read: {error}") from error
    if not isinstance(records, list) or not all(isinstance(row, dict) for row in records):
        raise InputError(
            f'{name} must hold an object for each row, as in [{{"id": 1, "text": "..."}}]. '
            'In pandas, save it with orient="records".'
        )
    return pd.DataFrame(records, dtype=object)


def _records(content: bytes, name: str, lines: bool) -> Any:
    is_array = re.match(rb"\s*\[", content)
    has_several_objects = re.match(rb"\s*\{.*\}\s*\n\s*\{", content)
    if not is_array and (lines or has_several_objects):
        return _lines(content, name)
    document = json.loads(content)
    if isinstance(document, dict):  # the rows may be wrapped, as in {"data": [...]}
        lists = [value for value in document.values() if isinstance(value, list)]
        return lists[0] if len(lists) == 1 else document
    return document


def _lines(content: bytes, name: str) -> list[Any]:
    records = []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            if line.strip():
                records.append(json.loads(line.decode()))
        except json.JSONDecodeError as error:
            raise InputError(f"{name} cannot be read: line {number}: {error.msg}") from error
    return records
