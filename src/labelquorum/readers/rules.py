"""Reads rules, from a YAML file or from Python."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from labelquorum.data.rules import Rule
from labelquorum.errors import InputError, one_line, refuse
from labelquorum.readers.folder import Folder
from labelquorum.storage.remote import local


def rules_of(folder: Folder) -> list[Rule]:
    """Return the rules of the parameter `rules`, or else those in the folder."""
    if folder.rules is not None:
        return folder.rules
    given = folder.options.rules
    path = local(given) if given else folder.find("rules", (".yml", ".yaml"))
    return read_rules(path) if path else []


def read_rules(path: Path) -> list[Rule]:
    try:
        # BaseLoader keeps every value as text, where YAML would make `no` false and `007` 7.
        return parse_rules(yaml.load(path.read_bytes(), yaml.BaseLoader), path.name)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path.name} cannot be read: {one_line(error)}") from error


def parse_rules(entries: Any, where: str) -> list[Rule]:
    """Check a list of rules, each a `Rule` or a mapping of its fields."""
    if not isinstance(entries, list | tuple):
        raise InputError(f"{where} must hold a list of rules, each with a name and a label")
    try:
        rules = TypeAdapter(list[Rule]).validate_python(entries)
    except ValidationError as error:
        problem = error.errors()[0]
        place = [str(part + 1) if isinstance(part, int) else part for part in problem["loc"]]
        message = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{where}, rule {', '.join(place)}: {message}") from None
    names = [rule.name for rule in rules]
    refuse({name for name in names if names.count(name) > 1}, where, "rules share a name")
    return rules
