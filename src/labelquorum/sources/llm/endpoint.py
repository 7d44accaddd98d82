"""Sends requests to the OpenAI-compatible endpoint that the environment names."""

import logging
import os
import random
import threading
from collections import Counter
from concurrent.futures import CancelledError
from typing import Any
from urllib.parse import urlsplit

from labelquorum.errors import InputError, import_extra, one_line
from labelquorum.sources.llm import LlmSettings

log = logging.getLogger(__name__)

ALTERNATIVES = 5  # for each token; some providers allow no more
CONNECTING = 10  # seconds
FIRST_WAIT, WAIT_GROWTH, LONGEST_WAIT = 0.5, 3, 60  # seconds; five waits outlast a minute's limit
NO_KEY = "none"  # the client insists on a key, and a local server needs none
# The fields that a server may not take, least needed first, with the words that its error has.
OPTIONAL = {
    "logprobs": ("logprob",),
    "temperature": ("temperature",),
    "max_completion_tokens": ("max_completion_tokens", "max_tokens", "in the completion"),
    "max_tokens": ("max_tokens", "in the completion"),
    "response_format": ("response_format", "schema", "json", "grammar"),
}
# The words of an error that is about one item, and that would be the same the next time.
TOO_LONG = ("context_length", "context length", "context size", "context window", "too long")
FILTERED = ("content_filter", "content_policy", "flagged")
REMEDIES = {
    401: "Check OPENAI_API_KEY.",
    402: "Check your account's credit.",
    403: "Check that OPENAI_API_KEY may use this model.",
    404: "Check the model's name, and OPENAI_BASE_URL, which mostly ends in /v1.",
    429: "Check your quota, or lower llm.parallel and raise llm.retries.",
}


class RejectedError(Exception):
    """The server will never take this item, as it is too long or is filtered."""


class UnansweredError(Exception):
    """This request failed each time that it was sent, for a reason that may pass."""


def address() -> str:
    """Return the endpoint. There is no default, so that no item goes to a provider by mistake."""
    url = os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        raise InputError(
            "an llm: source needs OPENAI_BASE_URL, set to the endpoint that may read your items, "
            "such as https://api.openai.com/v1 or http://localhost:11434/v1"
        )
    return url


class Endpoint:
    """One model at the endpoint. The client repeats a request as the API's documentation says."""

    def __init__(self, model: str, answer_format: dict[str, Any], settings: LlmSettings) -> None:
        self.model, self.settings, self.url = model, settings, address()
        self.optional = {
            "logprobs": True,
            "temperature": 0,
            "max_completion_tokens": settings.max_tokens,
            "response_format": answer_format,
        }
        self.is_settled = False  # whether the server has taken a request with those fields
        self.stopped = threading.Event()
        self.usage: Counter[str] = Counter()
        self._counting = threading.Lock()
        self._openai = import_extra("openai", "llm")
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY holds a character that no key has")
        hooks = {"request": [self._before_sending], "response": [_pace_retries]}
        self.client = self._openai.OpenAI(
            base_url=self.url,
            api_key=self._key or NO_KEY,
            timeout=self._openai.Timeout(settings.timeout, connect=CONNECTING),
            max_retries=settings.retries,
            http_client=self._openai.DefaultHttpxClient(event_hooks=hooks, follow_redirects=False),
        )

    def _check_stop(self) -> None:
        if self.stopped.is_set():
            raise CancelledError

    def _before_sending(self, _request: Any) -> None:
        self._check_stop()
        self._count(requests=1)

    def _count(self, **amounts: int) -> None:
        with self._counting:
            self.usage.update(amounts)

    def complete(self, messages: list[dict[str, str]]) -> dict[str, Any]:
        """Return the completion's first choice.

        Until the server has taken a request, one that it rejects is sent again with fewer fields.
        """
        openai, fields = self._openai, self.optional
        while True:
            self._check_stop()
            try:
                choice = self._send(messages, fields)
                break
            except openai.APITimeoutError:
                raise UnansweredError(f"no reply in {self.settings.timeout:g} s") from None
            except openai.APIConnectionError as error:
                cause = self._without_key(error.__cause__ or error)
                raise UnansweredError(f"no connection: {cause}") from None
            except openai.APIStatusError as error:
                fields = self._fewer_fields(fields, error)
        if not self.is_settled and fields != self.optional:
            changed = [name for name, value in self.optional.items() if fields.get(name) != value]
            log.info("Model %s does not take %s as they were sent", self.model, ", ".join(changed))
        self.optional, self.is_settled = fields, True
        return choice

    def _send(self, messages: list[dict[str, str]], fields: dict[str, Any]) -> dict[str, Any]:
        alternatives = {"top_logprobs": ALTERNATIVES} if "logprobs" in fields else {}
        response = self.client.chat.completions.with_raw_response.create(
            model=self.model,
            messages=messages,
            **fields | alternatives,
            extra_body=self.settings.options,
        ).http_response
        try:
            completion = response.json()
            used = completion.get("usage") or {}
            self._count(
                input_tokens=used.get("prompt_tokens") or 0,
                output_tokens=used.get("completion_tokens") or 0,
            )
            choice = completion["choices"][0]
            return choice | {"message": dict(choice["message"] or {})}
        except ValueError, LookupError, TypeError, AttributeError:
            shown = self._without_key(response.text)
            raise UnansweredError(f"the reply is no chat completion: {shown}") from None

    def _fewer_fields(self, fields: dict[str, Any], error: Any) -> dict[str, Any]:
        """Return the fields to try after this error, or raise what the error means."""
        status, words = error.status_code, str(error.body).lower()
        said = error.body.get("message") if isinstance(error.body, dict) else None
        problem = f"error {status}: {self._without_key(said or error.body or error)}"
        is_bad_request = status in (400, 413, 422)
        if is_bad_request or status in (403, 500, 501):
            blamed = [name for name in fields if any(word in words for word in OPTIONAL[name])]
            if blamed and not self.is_settled:
                return _without(fields, error.param if error.param in fields else blamed[0])
            if status == 413 or any(word in words for word in TOO_LONG + FILTERED):
                raise RejectedError(problem) from None
        if is_bad_request and "api key" in words.replace("_", " "):
            status = 401  # which is what some providers mean
        elif is_bad_request and fields and not self.is_settled:
            return _without(fields, next(name for name in OPTIONAL if name in fields))
        elif is_bad_request or status >= 500 or status in (408, 409):
            raise UnansweredError(problem) from None
        remedy = REMEDIES.get(status, "")
        raise InputError(f"model {self.model} at {self.url} gave {problem} {remedy}") from None

    def _without_key(self, message: Any) -> str:
        """Return a message as one line. Some servers repeat the key that they refuse."""
        text = str(message).replace(self._key, "***") if self._key else str(message)
        return one_line(Exception(text))


def _without(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """Leave out a field, or put its older form in its place."""
    others = {other: value for other, value in fields.items() if other != name}
    if name == "response_format" and fields[name]["type"] == "json_schema":
        return others | {name: {"type": "json_object"}}
    return others | {"max_tokens": fields[name]} if name == "max_completion_tokens" else others


def _pace_retries(response: Any) -> None:
    """Tell the client what to do about a rate limit, where the server has not.

    An empty account has the same status, but no waiting mends it. Other limits mostly last for a
    minute, and the client's own waits would end after a quarter of one.
    """
    if response.status_code != 429:
        return
    if b"insufficient_quota" in response.read():
        response.headers["x-should-retry"] = "false"
    elif not {"retry-after", "retry-after-ms"} & set(response.headers):
        n_retries = int(response.request.headers.get("x-stainless-retry-count", 0))
        wait = min(FIRST_WAIT * WAIT_GROWTH ** min(n_retries, 10), LONGEST_WAIT)
        response.headers["retry-after"] = f"{wait * random.uniform(1, 1.25):.2f}"
