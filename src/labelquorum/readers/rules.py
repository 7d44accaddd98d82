"""Reads a YAML file of rules."""

from pathlib import Path

import yaml
from pydantic import TypeAdapter, ValidationError

from labelquorum.data.rules import Rule
from labelquorum.errors import InputError, one_line, refuse


def read_rules(path: Path) -> list[Rule]:
    try:
        # BaseLoader keeps every value as text, where YAML would make `no` false and `007` 7.
        rules = TypeAdapter(list[Rule]).validate_python(
            yaml.load(path.read_bytes(), yaml.BaseLoader)
        )
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path.name} cannot be read: {one_line(error)}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        place = [f"rule {part + 1}" if isinstance(part, int) else part for part in problem["loc"]]
        raise InputError(f"{', '.join([path.name, *place])}: {problem['msg']}") from None
    names = [rule.name for rule in rules]
    refuse({name for name in names if names.count(name) > 1}, path.name, "rules share a name")
    return rules
