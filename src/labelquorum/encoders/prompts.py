"""Chooses the words that a text encoder's authors put before a text to be classified."""

import re
from typing import Any

QUERY = "query: "
# Families whose model cards ask for a prompt, and whose configurations may not hold it.
FAMILIES = {
    r"e5-[\w-]+-instruct": "Instruct: Classify the given text\nQuery: ",
    r"e5-(small|base|large)|(^|[/_-])m?e5([_-][^/]*)?$": QUERY,
    r"nomic-embed-text": "classification: ",
}


def choose_prompt(name: str, settings: dict[str, Any], card: str) -> str | None:
    """Return the prompt, or None to leave it to the model's own default.

    `settings` is the content of its config_sentence_transformers.json, and `card` of its README.
    """
    if settings.get("default_prompt_name"):
        return None
    saved = {task.lower(): prompt for task, prompt in (settings.get("prompts") or {}).items()}
    for task in ("classification", "clustering"):
        if saved.get(task):
            return saved[task]
    for family, prompt in FAMILIES.items():
        if re.search(family, name, re.IGNORECASE):
            return prompt
    if saved.get("query") == QUERY or f'"{QUERY}" prefix' in card:  # E5 under another name
        return QUERY
    # A prompt for queries alone is for search, and other texts go without one.
    return saved.get("document") or saved.get("passage") or None
