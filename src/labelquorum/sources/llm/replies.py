"""Turns a chat completion into a vote for the classes, or into the reason why it is none."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labelquorum.data.names import as_text, class_key

VOTED, REFUSED, CUT_OFF, NO_CLASS = "voted", "refused", "cut off", "no class"
REJECTED, FAILED = "rejected", "failed"  # the request was, with an error and no completion
THOUGHTS = re.compile(r"\A.*</think>", re.DOTALL)
FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
BEFORE_LABEL = re.compile(rb'.*"label"\s*:\s*"?|\s*"?', re.DOTALL)


@dataclass(frozen=True)
class Reply:
    outcome: str
    classes: list[int] = field(default_factory=list)  # those with a share of the vote
    shares: list[float] = field(default_factory=list)

    def vote(self, n_classes: int) -> np.ndarray:
        """Return (C,) probabilities, which are all 0 for an abstention."""
        return np.bincount(self.classes, self.shares, n_classes).astype(np.float32)


def read_reply(choice: dict[str, Any], classes: list[str]) -> Reply:
    """Read one of a completion's `choices`."""
    message, ending = choice["message"], choice.get("finish_reason")
    if message.get("refusal") or ending == "content_filter":
        return Reply(REFUSED)
    if ending == "length":
        return Reply(CUT_OFF)
    places = {class_key(name): place for place, name in enumerate(classes)}
    content = message.get("content")
    labels = _possible_labels(content) if isinstance(content, str) else []
    chosen = next((places[key] for key in map(class_key, labels) if key in places), None)
    if chosen is None:
        return Reply(NO_CLASS)
    try:
        vote = _soft_vote(choice["logprobs"]["content"], classes, chosen)
    except LookupError, TypeError, ValueError, AttributeError:  # it has none, or unusable ones
        return Reply(VOTED, [chosen], [1.0])
    return Reply(VOTED, np.flatnonzero(vote).tolist(), vote[vote > 0].tolist())


def _possible_labels(content: str) -> list[str]:
    """Return the `label` of a JSON object, or else the whole reply, which may be a bare name.

    A name within a sentence does not count: the sentence may deny it, or repeat the item.
    """
    content = THOUGHTS.sub("", content).strip()
    fenced = FENCED.fullmatch(content)
    try:
        label = json.loads(fenced[1] if fenced else content)["label"]
    except ValueError, TypeError, KeyError, RecursionError:
        return [content, content.strip("\"'*.")]
    return [as_text(label) or ""] if isinstance(label, str | int | float) else []


def _soft_vote(tokens: list[dict[str, Any]], classes: list[str], chosen: int) -> np.ndarray:
    """Return each class's probability, from the tokens that could have stood in the label.

    At each token, another one's probability goes to the classes whose names would go on that way.
    """
    pieces = [_bytes_of(token) for token in tokens]
    written = b"".join(pieces)
    start = BEFORE_LABEL.match(written).end()  # type: ignore[union-attr]  # it matches any text
    ending = b'"' if written[:start].endswith(b'"') else b""
    names = [json.dumps(name, ensure_ascii=False)[1:-1].encode().lower() for name in classes]
    names = [name + ending for name in names]
    if not written.startswith(names[chosen], start):
        raise ValueError("the tokens do not spell the chosen class")

    vote, reached, end = np.zeros(len(classes)), 1.0, 0
    for token, piece in zip(tokens, pieces, strict=True):
        first, end = end, end + len(piece)
        if end <= start or first >= start + len(names[chosen]):
            continue
        for other in token.get("top_logprobs") or []:
            instead = written[:first] + _bytes_of(other)
            label = instead[start:]
            if _bytes_of(other) == piece and other["logprob"] == token["logprob"]:
                continue
            if label and instead.startswith(written[:start]):
                fitting = [name.startswith(label) or label.startswith(name) for name in names]
                vote[fitting] += reached * np.exp(other["logprob"]) / max(1, sum(fitting))
        reached *= np.exp(token["logprob"])
    vote[chosen] += reached
    if not (vote[chosen] > 0 and np.isfinite(vote).all()):
        raise ValueError("these are no log-probabilities")
    return vote / vote.sum()


def _bytes_of(token: dict[str, Any]) -> bytes:
    """A token may hold part of a character, which only its bytes show."""
    return (bytes(token.get("bytes") or []) or token["token"].encode(errors="replace")).lower()
