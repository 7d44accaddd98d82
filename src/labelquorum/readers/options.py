"""The parameters that say what to read."""

from typing import Annotated, Any, Literal

from pandas.api.types import is_list_like
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from labelquorum.data.limits import MAX_CLASSES
from labelquorum.readers.formats import is_table

SAMPLE_DATA = "sample:digits"
AUTO = "auto"  # as `classes`: find how many there are


def _split(value: Any) -> Any:
    """Kedro cuts `--params` at commas, so lists are joined with +."""
    return [str(part) for part in value] if is_list_like(value) else str(value).split("+")


def _listed(value: Any) -> Any:
    """A plus may be part of a file's or a column's name, so only `Folder` can cut these."""
    return value if is_list_like(value) else [value]


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(_split), Field(min_length=1)]
FilesOrColumns = Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1)]


class InputOptions(BaseModel):
    """What to read, and how."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    data: str = Field(default=SAMPLE_DATA, min_length=1)
    classes: int | str | list[str] | None = None
    other: Name | None = None
    features: str | None = None
    id: str | None = None
    text: Names | None = None
    columns: Names | None = None
    votes: FilesOrColumns | None = None
    gold: FilesOrColumns | None = None
    candidates: str | None = None
    truth: str | None = None
    rules: str | None = None
    abstain: Annotated[list[str], BeforeValidator(_split)] | None = None
    unknown_votes: Literal["error", "abstain"] = "error"
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    delimiter: Literal["comma", "semicolon", "tab", "pipe"] | None = None
    decimal: Literal["point", "comma"] | None = None
    holdout: float = Field(default=0.0, ge=0, lt=1)
    coverage: float = Field(default=0.9, gt=0, lt=1)
    seed: int = Field(default=0, ge=0, lt=2**32)

    @field_validator("classes", mode="before")
    @classmethod
    def _count_file_or_names(cls, value: Any) -> Any:
        if value is None or (isinstance(value, str) and is_table(value)):
            return value
        names = [name.strip() for name in _split(value)]
        if [name.lower() for name in names] == [AUTO]:
            return AUTO
        count = int(names[0]) if len(names) == 1 and names[0].isdecimal() else None
        if not 2 <= (count or len(names)) <= MAX_CLASSES or not all(names):
            raise ValueError(
                f"give a count from 2 to {MAX_CLASSES}, names, a table or auto, not {value!r}"
            )
        return count or names
