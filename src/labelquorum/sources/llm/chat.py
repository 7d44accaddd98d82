"""Asks one language model about many texts, side by side, and about none twice."""

import threading
from collections import Counter
from dataclasses import asdict
from functools import cached_property
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

from labelquorum.common.progress import track
from labelquorum.data.voters import Question
from labelquorum.errors import InputError
from labelquorum.sources.llm import LlmSettings, model_and_prompt
from labelquorum.sources.llm.endpoint import Endpoint, RejectedError, UnansweredError, address
from labelquorum.sources.llm.paid import Ledger
from labelquorum.sources.llm.prompts import answer_format, messages
from labelquorum.sources.llm.replies import CUT_OFF, FAILED, REJECTED, VOTED, Reply, read_reply

FAILURES_AT_FIRST, FAILURES_IN_A_ROW = 3, 10  # that show a fault which is not the items'
USELESS = 50  # replies with no vote among them, after which no more are bought
GRACE = 5  # seconds that a run which stops waits for the replies on their way, as they are paid for


class Chat:
    """The source `name`, for as long as a run asks it. Close it afterwards."""

    def __init__(self, name: str, question: Question, settings: LlmSettings) -> None:
        self.name, self.question, self.settings = name, question, settings
        self.model = model_and_prompt(name)[0]
        self.ledger = Ledger([address(), self.model, question, settings.options])
        self.replies: dict[str, Reply] = {}  # of this run, by text
        self.n_cached = 0
        self.problem = ""  # with the last request that got no completion

    @cached_property
    def endpoint(self) -> Endpoint:
        """Importing the client takes a second, and a rerun needs none."""
        return Endpoint(self.model, answer_format(self.question.classes), self.settings)

    def close(self) -> None:
        if "endpoint" in vars(self):
            self.endpoint.client.close()

    def paid_for(self, text: str) -> Reply | None:
        """Return the cached reply, unless it was cut off at fewer tokens than are allowed now."""
        entry = self.ledger.get(text)
        if entry is None:
            return None
        reply, max_tokens = Reply(**entry[0]), entry[1]
        is_outdated = reply.outcome == CUT_OFF and max_tokens < self.settings.max_tokens
        return None if is_outdated else reply

    def votes(self, texts: list[str]) -> np.ndarray:
        """Return (N, C) probabilities, with a row of zeros where the model abstains."""
        unpaid = []
        for text in dict.fromkeys(text for text in texts if text not in self.replies):
            reply = self.paid_for(text)
            if reply is None:
                unpaid.append(text)
            else:
                self.replies[text] = reply
                self.n_cached += 1
        if unpaid:
            self._buy(unpaid)
        n_classes = len(self.question.classes)
        votes = [self.replies[text].vote(n_classes) for text in texts]
        return np.array(votes, np.float32).reshape(-1, n_classes)

    def _buy(self, texts: list[str]) -> None:
        """Send requests one by one until the server takes one, and the rest side by side."""
        endpoint, failures, waiting = self.endpoint, 0, texts[::-1]
        while waiting and not endpoint.is_settled:
            failures = self._note(*self._request(waiting.pop()), failures, FAILURES_AT_FIRST)
        with ThreadPool(self.settings.parallel) as pool:  # whose threads do not hold up an exit
            try:
                finished = pool.imap_unordered(self._request, waiting[::-1])
                for _ in track(waiting, f"asking {self.model}"):
                    failures = self._note(*next(finished), failures, FAILURES_IN_A_ROW)
            except BaseException:
                endpoint.stopped.set()
                pool.close()
                ending = threading.Thread(target=pool.join, daemon=True)
                ending.start()
                ending.join(GRACE)
                raise

    def _request(self, text: str) -> tuple[str, Reply]:
        try:
            choice = self.endpoint.complete(messages(self.question, text))
            reply = read_reply(choice, self.question.classes)
        except (RejectedError, UnansweredError) as error:
            self.problem = str(error)
            reply = Reply(REJECTED if isinstance(error, RejectedError) else FAILED)
        if reply.outcome != FAILED and self.endpoint.is_settled:
            self.ledger.put(text, [asdict(reply), self.settings.max_tokens])
        return text, reply

    def _note(self, text: str, reply: Reply, failures: int, limit: int) -> int:
        """Take in a reply, and return how many requests in a row have now failed."""
        self.replies[text] = reply
        has_failed = reply.outcome == FAILED or not self.endpoint.is_settled
        failures = failures + 1 if has_failed else 0
        is_unreachable = self.problem.startswith("no connection") and not self.endpoint.is_settled
        if failures >= limit or is_unreachable:
            raise InputError(
                f"model {self.model} at {address()} does not answer: {self.problem}. "
                "The answers so far are cached, so the same command goes on from here."
            )
        if len(self.replies) % USELESS == 0:
            self.check_votes()
        return failures

    def check_votes(self) -> None:
        """Refuse a source that has been asked and has never voted."""
        if self.replies and not any(reply.outcome == VOTED for reply in self.replies.values()):
            reasons = self.usage()["abstained"]
            remedy = "Raise llm.max_tokens." if CUT_OFF in reasons else self.problem
            raise InputError(
                f"source {self.name} gave no vote on {len(self.replies)} items "
                f"({_listed(reasons)}). {remedy or 'Try another model or prompt.'}"
            )

    def usage(self) -> dict[str, Any]:
        """Return its entry in `metrics.json`. Requests and tokens are those of this run alone."""
        outcomes = Counter(reply.outcome for reply in self.replies.values())
        used = self.endpoint.usage if "endpoint" in vars(self) else Counter()
        return {
            "items": len(self.replies),
            "cached": self.n_cached,
            **{name: used[name] for name in ("requests", "input_tokens", "output_tokens")},
            "votes": outcomes.pop(VOTED, 0),
            "abstained": dict(sorted(outcomes.items())),
        }


def explain_usage(usage: dict[str, dict[str, Any]]) -> list[str]:
    """Return a sentence for the summary on each language model."""
    lines = []
    for name, used in usage.items():
        n_tokens, abstained = used["input_tokens"] + used["output_tokens"], used["abstained"]
        line = (
            f"{name} was asked about {used['items']:,} items, {used['cached']:,} of them from the "
            f"cache: {used['requests']:,} requests and {n_tokens:,} tokens "
            f"({used['input_tokens']:,} in, {used['output_tokens']:,} out)."
        )
        if abstained:
            line += f" It abstained on {sum(abstained.values()):,} ({_listed(abstained)})."
        lines.append(line)
    return lines


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in counts.items())
