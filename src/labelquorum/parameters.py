"""Every parameter, with its default and its valid range. docs/parameters.md says what each does."""

import difflib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from pydantic import Field, ValidationError, field_validator, model_validator

from labelquorum.baselines.methods import COMPARABLE, COMPARED, METHODS
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.correction.idnc import IdncSettings
from labelquorum.errors import InputError, check_choice
from labelquorum.nn.devices import resolve_device
from labelquorum.readers.options import InputOptions, Names
from labelquorum.sources import check_source_names
from labelquorum.sources.llm import LlmSettings


class Parameters(InputOptions):
    out: str = Field("data", min_length=1)
    method: str = "quorum"
    methods: Names = Field(COMPARED)
    seeds: int = Field(3, ge=1)
    per_class: bool = False
    accept: float | None = Field(None, gt=0, lt=1)
    review: int | None = Field(None, ge=0)
    encoder: str | None = None
    sources: Names = Field(["default"])
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    model: str | None = None
    register_as: str | None = None
    reuse: bool = True
    scheduler: str | None = None
    idnc: IdncSettings = IdncSettings()
    ccnc: CcncSettings = CcncSettings()
    llm: LlmSettings = LlmSettings()

    @model_validator(mode="before")
    @classmethod
    def _baselines_skip_idnc(cls, values: Any) -> Any:
        idnc = values.get("idnc", {})
        if values.get("method", "quorum") != "quorum" and isinstance(idnc, Mapping):
            return {**values, "idnc": {"enabled": False, **idnc}}
        return values

    @field_validator("method")
    @classmethod
    def _known_method(cls, name: str) -> str:
        return check_choice("method", name, METHODS)

    @field_validator("methods")
    @classmethod
    def _known_methods(cls, names: list[str]) -> list[str]:
        return [check_choice("method", name, COMPARABLE) for name in dict.fromkeys(names)]

    @field_validator("sources")
    @classmethod
    def _known_sources(cls, names: list[str]) -> list[str]:
        check_source_names(names)
        return names

    @field_validator("device")
    @classmethod
    def _usable_device(cls, device: str) -> str:
        if device != "auto":
            resolve_device(device)
        return device


def parse_parameters(values: Mapping[str, Any]) -> Parameters:
    try:
        return Parameters.model_validate(values)
    except ValidationError as error:
        raise InputError("; ".join(map(_explain, error.errors()))) from None


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        known = [*Parameters.model_fields]
        groups = {"idnc": IdncSettings, "ccnc": CcncSettings, "llm": LlmSettings}
        for stage, settings in groups.items():
            known += [f"{stage}.{field.name}" for field in fields(settings)]
        close = difflib.get_close_matches(name, known, n=1)
        return f"unknown parameter {name!r}" + (f" (did you mean {close[0]!r}?)" if close else "")
    if problem["type"] == "value_error":
        return f"parameter {name}: {problem['ctx']['error']}"
    return f"parameter {name}={problem['input']!r}: {problem['msg'][0].lower()}{problem['msg'][1:]}"
