"""Finds the languages of texts, which settle the default encoder and the stop words."""

from collections import Counter

import pycld2
import regex
import stopwordsiso
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from labelquorum.common.geometry import sample_rows

Languages = dict[str, float]  # the share of the texts in each, by its ISO 639 code, largest first

ENGLISH, UNKNOWN = "en", "un"
SAMPLED_TEXTS, FEW_TEXTS, READ_CHARACTERS = 2000, 5, 500
MIXED = 0.1  # the share of other languages from which English is not enough
NOTABLE = 0.02  # the share from which a language is named, and its stop words are left out
ISO_CODES = {"iw": "he", "zh-Hant": "zh"}  # where the detector has others
NAMES = {code: name.title() for name, code in pycld2.LANGUAGES} | {"he": "Hebrew"}
# The languages in Latin letters that the multilingual encoder's model card lists. Others, such as
# Hausa, are no better served by it than by the English one.
LATIN_AND_TAUGHT = (
    "ca cs da de es et fi fr gl hr hu id it ku lt lv ms nl no pl pt ro sk sl sq sr sv tr vi"
    " bs nn"  # and their closest kin, which the detector takes them for at times
)
LETTER, LATIN_LETTER = regex.compile(r"\p{L}"), regex.compile(r"\p{Latin}")


def languages_of(texts: list[str]) -> Languages:
    """Return each language's share of the texts whose language can be told."""
    told, total = _told_languages(texts)
    return {code: count / total for code, count in Counter(code for _, code in told).most_common()}


def multilingual_share(texts: list[str]) -> float:
    """Return the share of the texts that the multilingual encoder reads better than the English."""
    told, total = _told_languages(texts)
    taught = LATIN_AND_TAUGHT.split()
    foreign = [(text, code) for text, code in told if code != ENGLISH]
    return sum(code in taught or _is_in_another_script(text) for text, code in foreign) / total


def _told_languages(texts: list[str]) -> tuple[list[tuple[str, str]], float]:
    """Return those of a sample of texts whose language can be told, each with its code, and the
    total to take shares of. That is larger where few can be told, as among product codes."""
    sample = [texts[row][:READ_CHARACTERS] for row in sample_rows(len(texts), SAMPLED_TEXTS)]
    codes = [_language(text) for text in sample]
    counts = Counter(codes)
    least = 2 if len(sample) > FEW_TEXTS else 1  # one text among many may be a mistake
    pairs = zip(sample, codes, strict=True)
    told = [(text, code) for text, code in pairs if code != UNKNOWN and counts[code] >= least]
    return told, max(len(told), len(sample) / 4, 1)


def _language(text: str) -> str:
    printable = "".join(one if one.isprintable() else " " for one in text)
    # The detector declines a short text unless it may guess. Guesses are poor only among the
    # languages that are written with English letters.
    _, _, ranked = pycld2.detect(printable, isPlainText=True, bestEffort=not printable.isascii())
    code = ranked[0][1]
    return UNKNOWN if code.startswith("xx") else ISO_CODES.get(code, code)


def _is_in_another_script(text: str) -> bool:
    return 2 * len(LATIN_LETTER.findall(text)) < len(LETTER.findall(text))


def stop_words(languages: Languages) -> frozenset[str]:
    """Return the stop words of English, and of each notable language that has a list."""
    codes = [code for code, share in languages.items() if code != ENGLISH and share >= NOTABLE]
    return ENGLISH_STOP_WORDS | stopwordsiso.stopwords(codes)


def in_words(languages: Languages) -> str:
    """Return a phrase such as "70% German, 30% English"."""
    notable = [(code, share) for code, share in languages.items() if share >= NOTABLE]
    return ", ".join(f"{share:.0%} {NAMES.get(code, code)}" for code, share in notable)
