"""Says which run this is, in `metrics.json`, the report, MLflow and Kedro-Viz."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from labelquorum.errors import hide_secrets
from labelquorum.parameters import parse_parameters


def identify(version: str, used: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entry `run` of `metrics.json`, from the parameters that the run's nodes use.

    A run that starts at a later stage has the other parameters of the `earlier` one.
    """
    parameters = {**earlier, **_without_secrets(used)}
    data = Path(parameters["data"]).absolute().name if "data" in parameters else "run"
    time_of_day = version[11:-1].replace(".", ":", 2)
    return {"name": f"{data} {time_of_day}", "version": version, "parameters": parameters}


def recorded_parameters(folder: Path | None) -> dict[str, Any]:
    """Return the parameters of the finished run in `folder`, if it recorded any."""
    if folder is None:
        return {}
    try:
        return json.loads((folder / "metrics.json").read_text())["run"]["parameters"]
    except OSError, ValueError, KeyError:
        return {}


def changed_settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that are not at their defaults, but for `data` and `out`."""
    defaults = dict(_dotted(parse_parameters({}).model_dump(mode="json")))
    return {
        name: "+".join(map(str, value)) if isinstance(value, list) else value
        for name, value in _dotted(parameters)
        if value != defaults.get(name) and name not in ("data", "out")
    }


def _dotted(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_secrets(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_without_secrets(inner) for inner in value]
    return hide_secrets(value) if isinstance(value, str) else value
