"""The language models of a run. All are asked about the same items, within one budget."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labelquorum.data.voters import Question
from labelquorum.data.votes import Votes
from labelquorum.sources.llm import LlmSettings
from labelquorum.sources.llm.chat import Chat


@dataclass(frozen=True)
class Panel:
    chats: list[Chat]
    n_classes: int

    @classmethod
    @contextmanager
    def open(
        cls, questions: Mapping[str, Question], n_classes: int, settings: LlmSettings
    ) -> Iterator[Panel]:
        with ExitStack() as held:
            chats = [Chat(name, question, settings) for name, question in questions.items()]
            yield cls([held.enter_context(closing(chat)) for chat in chats], n_classes)

    def is_paid_for(self, text: str) -> bool:
        """Tell whether an earlier run has asked any of the models about this text."""
        return any(chat.ledger.get(text) is not None for chat in self.chats)

    def votes(self, texts: list[str], rows: np.ndarray, n_items: int) -> Votes:
        """Return each model's votes on `texts`, which are those of the `rows` among `n_items`."""
        order = np.argsort(rows)
        columns = {chat.name: chat.votes(texts)[order] for chat in self.chats}
        votes = Votes.from_columns(columns, len(rows), self.n_classes)
        return replace(votes, n_items=n_items, item=rows[order][votes.item])

    def usage(self) -> dict[str, Any]:
        return {chat.name: chat.usage() for chat in self.chats}
