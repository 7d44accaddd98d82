"""Keyword and regular-expression rules: sources that read the text."""

import re
from dataclasses import dataclass, field

import numpy as np

from labelquorum.data.items import Items
from labelquorum.errors import InputError


@dataclass(frozen=True)
class Rule:
    """Votes for `label` where a keyword is a whole word, or `regex` matches, in any letter case."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    name: str
    label: str
    keywords: list[str] = field(default_factory=list)
    regex: str | None = None

    def __post_init__(self) -> None:
        if bool(self.keywords) == bool(self.regex) or not all(map(str.strip, self.keywords)):
            raise InputError(f"{self.name!r} needs either keywords or a regex")
        try:
            self.pattern()
        except re.error as error:
            raise InputError(f"{self.name!r} has a bad regex: {error}") from error

    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.regex or "|".join(map(_whole_word, self.keywords)), re.IGNORECASE)

    def matches(self, items: Items) -> np.ndarray:
        """Return the rows of the items that it votes on."""
        texts = items.texts or []
        return np.flatnonzero([found is not None for found in map(self.pattern().search, texts)])


def _whole_word(keyword: str) -> str:
    """Symbols, and the scripts from Thai on that put no space between words, need no boundary."""
    keyword, letter = keyword.strip(), r"[^\W\u0e00-\u0eff\u3000-\u9fff]"
    before = f"(?<!{letter})" if re.match(letter, keyword[0]) else ""
    after = f"(?!{letter})" if re.match(letter, keyword[-1]) else ""
    return before + r"\s+".join(map(re.escape, keyword.split())) + after
