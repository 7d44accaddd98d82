"""Rules: sources that test an item's text or its columns."""

import re
from dataclasses import dataclass, field, fields
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from labelquorum.data.items import BOOLEANS, Items
from labelquorum.data.names import as_text, name_key
from labelquorum.errors import InputError, refuse


def _as_written(value: Any) -> Any:
    """Return a number, a boolean or a date from Python as the text that a file would hold."""
    return str(value) if pd.api.types.is_scalar(value) and value is not None else value


Value = Annotated[str, BeforeValidator(_as_written)]
BOUNDS = {
    "above": np.greater,
    "below": np.less,
    "at_least": np.greater_equal,
    "at_most": np.less_equal,
}


@dataclass(frozen=True, kw_only=True)
class Condition:
    """What must hold of `column`, or else of the text. Letter case never matters.

    All parts that are set must hold, and an empty cell meets none.
    """

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    column: Value | None = None
    keywords: list[Value] = field(default_factory=list)  # any of them, as a whole word
    regex: str | None = None
    equals: Value | None = None
    one_of: list[Value] = field(default_factory=list)
    above: Value | None = None
    below: Value | None = None
    at_least: Value | None = None
    at_most: Value | None = None

    def __post_init__(self) -> None:
        compares = bool(self.values or self.bounds)
        if self.keywords and self.regex:
            raise InputError("give either keywords or a regex")
        if not (self.keywords or self.regex or compares):
            raise InputError("needs either keywords or a regex, or a test such as equals or above")
        if compares and self.column is None:
            raise InputError("needs the column to test")
        if self.equals is not None and self.one_of:
            raise InputError("give either equals or one_of")
        if not all(value.strip() for value in [*self.keywords, *self.values]):
            raise InputError("a keyword or a value is empty")
        try:
            self._pattern()
        except re.error as error:
            raise InputError(f"has a bad regex: {error}") from error

    @property
    def values(self) -> list[str]:
        return list(map(str, self.one_of if self.equals is None else [self.equals]))

    @property
    def bounds(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in BOUNDS if getattr(self, name) is not None}

    def holds(self, items: Items) -> np.ndarray:
        """Return (N,) booleans."""
        if self.column is None:
            return self._is_found(items.texts or [""] * len(items))
        cells = self.cells(items)
        codes, distinct = pd.factorize(cells)
        distinct = pd.Series(np.asarray(distinct))
        meets = np.ones(len(distinct), bool)
        if self.keywords or self.regex:
            meets &= self._is_found([str(as_text(value)) for value in distinct])
        if self.values and cells.dtype.kind in "fM":
            meets &= distinct.isin([self._like(cells, value) for value in self.values]).to_numpy()
        elif self.values:
            wanted = {name_key(str(as_text(value))) for value in self.values}
            if cells.name in items.columns.get("booleans", []):
                wanted = {BOOLEANS.get(value, value) for value in wanted}
            meets &= distinct.map(name_key).isin(wanted).to_numpy()
        for name, bound in self.bounds.items():
            ordered = distinct if cells.dtype.kind in "fM" else pd.to_numeric(distinct, "coerce")
            meets &= BOUNDS[name](ordered, self._like(cells, bound)).to_numpy()
        return np.append(meets, False)[codes]  # an empty cell has the code -1

    def cells(self, items: Items) -> pd.Series:
        """Return the column that it tests."""
        if items.table is not None:
            for name, cells in items.table.items():
                if name_key(name) == name_key(str(self.column)):
                    return cells
        raise InputError(f"a rule tests the column {self.column!r}, and these items lack it")

    def _like(self, cells: pd.Series, value: str) -> Any:
        """Return a rule's value as a date if the cells are dates, and else as a number."""
        try:
            if cells.dtype.kind == "M":
                return pd.to_datetime(value, format="ISO8601", utc=True).tz_localize(None)
            return float({"true": 1, "false": 0}.get(BOOLEANS.get(str(value).lower(), ""), value))
        except ValueError:
            kind = "date such as 2024-01-31" if cells.dtype.kind == "M" else "number"
            raise InputError(f"{value!r} is no {kind}, to compare {self.column!r} with") from None

    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.regex or "|".join(map(_whole_word, self.keywords)), re.IGNORECASE)

    def _is_found(self, texts: list[str]) -> np.ndarray:
        return np.array([found is not None for found in map(self._pattern().search, texts)], bool)


@dataclass(frozen=True)
class Rule:
    """Votes for `label` on the items that meet its own condition, if any, and those in `all`."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    name: Value
    label: Value
    keywords: list[Value] = field(default_factory=list)
    regex: str | None = None
    column: Value | None = None
    equals: Value | None = None
    one_of: list[Value] = field(default_factory=list)
    above: Value | None = None
    below: Value | None = None
    at_least: Value | None = None
    at_most: Value | None = None
    all: list[Condition] = field(default_factory=list)

    def __post_init__(self) -> None:
        try:
            self.conditions()
        except InputError as error:
            raise InputError(f"{self.name!r} {error}") from None

    def conditions(self) -> list[Condition]:
        own = {part.name: getattr(self, part.name) for part in fields(Condition)}
        has_own = any(value not in (None, []) for value in own.values())
        return [Condition(**own), *self.all] if has_own or not self.all else self.all

    def matches(self, items: Items) -> np.ndarray:
        """Return the rows of the items that it votes on."""
        try:
            return np.flatnonzero(np.all([part.holds(items) for part in self.conditions()], axis=0))
        except InputError as error:
            raise InputError(f"rule {self.name!r}: {error}") from None

    def check(self, items: Items) -> None:
        """Refuse to ask whether words are above or below a number."""
        for part in self.conditions():
            if part.bounds and part.cells(items).dtype.kind not in "fM":
                levels = pd.Series(part.cells(items).cat.categories)
                if pd.to_numeric(levels, "coerce").isna().all():
                    what = f"column {part.column!r} holds neither numbers nor dates"
                    refuse(levels, f"rule {self.name!r}", what)


def _whole_word(keyword: str) -> str:
    """Return a keyword's regex. Symbols, and scripts with no spaces, need no word boundary."""
    keyword, letter = keyword.strip(), r"[^\W\u0e00-\u0eff\u3000-\u9fff]"
    before = f"(?<!{letter})" if re.match(letter, keyword[0]) else ""
    after = f"(?!{letter})" if re.match(letter, keyword[-1]) else ""
    return before + r"\s+".join(map(re.escape, keyword.split())) + after
