"""Splits texts into words, in any script."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import regex
from icu4py.breakers import WordBreaker

ASCII_WORD = re.compile(r"\w\w+")
# Here \w takes in the vowel signs of Indic scripts. One Chinese character may be a word.
WORD = regex.compile(r"[\p{L}\p{N}_]\w+|\p{Han}")
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]+")
LEAST_PAIRS, BOUND = 3, 0.8  # for a compound: its count, and its share of a part's count


@dataclass(frozen=True)
class Splitter:
    """Splits at spaces and punctuation, and by ICU's dictionaries in scripts that have no spaces.

    The dictionaries lack names and many derived words, and cut them up. The `compounds` are those
    that the fitted texts show to belong together.
    """

    compounds: list[str]

    @classmethod
    def fit(cls, texts: Iterable[str], stop_words: frozenset[str]) -> Splitter:
        singles, pairs = Counter[str](), Counter[tuple[str, str]]()
        for text in {text for text in texts if not text.isascii()}:
            for run in UNSPACED.findall(_normalised(text)):
                pieces = list(WordBreaker(run, ""))
                singles.update(pieces)
                pairs.update(pairwise(pieces))

        def is_compound(pair: tuple[str, str], count: int) -> bool:
            """Two words must each need the other. A single character may be an affix of many."""
            counts = [singles[piece] for piece in pair]
            needed = min(counts) if min(map(len, pair)) == 1 else max(counts)
            return count >= max(LEAST_PAIRS, BOUND * needed) and stop_words.isdisjoint(pair)

        return cls(sorted({"".join(pair) for pair, n in pairs.items() if is_compound(pair, n)}))

    def __call__(self, text: str) -> list[str]:
        """Return the words of a text, in lower case."""
        if text.isascii():  # which is the same, and quicker
            return ASCII_WORD.findall(text.lower())
        return WORD.findall(UNSPACED.sub(self._spaced, _normalised(text)))

    def _spaced(self, run: regex.Match[str]) -> str:
        words = [""]
        for piece in WordBreaker(run[0], ""):
            if words[-1] + piece in self._known_compounds:
                words[-1] += piece
            else:
                words.append(piece)
        return f" {' '.join(words)} "

    @cached_property
    def _known_compounds(self) -> frozenset[str]:
        return frozenset(self.compounds)


def _normalised(text: str) -> str:
    """Return lower case, with one spelling for a letter and its accent."""
    return unicodedata.normalize("NFC", text.replace("İ", "i").lower())
