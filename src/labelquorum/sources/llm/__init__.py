"""Chat models as sources, named `llm:MODEL` or `llm:MODEL#PROMPT_FILE`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from labelquorum.errors import InputError

PREFIX = "llm:"


@dataclass(frozen=True)
class LlmSettings:
    """The parameters `llm.*`. The address and the key come from the environment alone."""

    budget: Annotated[int, Field(ge=1)] = 1000
    prompt: Annotated[str, Field(min_length=1)] | None = None
    examples: Annotated[int, Field(ge=0)] = 8
    sure: Annotated[float, Field(gt=0, le=1)] = 0.99
    max_characters: Annotated[int, Field(ge=1)] = 20_000
    max_tokens: Annotated[int, Field(ge=1)] = 2000
    parallel: Annotated[int, Field(ge=1, le=256)] = 8
    timeout: Annotated[float, Field(gt=0)] = 120.0
    retries: Annotated[int, Field(ge=0)] = 5
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        taken = sorted({"model", "messages", "stream"} & set(self.options))
        if taken:
            raise InputError(f"llm.options cannot set {' or '.join(taken)}")


def is_language_model(source: str) -> bool:
    return source.startswith(PREFIX)


def language_models(sources: Iterable[str]) -> list[str]:
    return sorted(set(filter(is_language_model, sources)))


def model_and_prompt(source: str) -> tuple[str, str | None]:
    """Split a source's name into the model's name at the endpoint, and the file of its prompt."""
    model, _, prompt = source.removeprefix(PREFIX).partition("#")
    if not model.strip():
        raise InputError(f"source {source!r} names no model: write llm:MODEL")
    return model.strip(), prompt or None
