"""Single items, as the report shows them."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.data.items import Items
from labelquorum.data.votes import Votes
from labelquorum.readers.images import thumbnail
from labelquorum.uncertainty.prediction import Prediction

EXCERPT, CELL, COLUMNS, THUMBNAIL = 200, 30, 8, 64
LISTED = 10
SURE = 0.9  # a confidence from which no label is listed as unsure


@dataclass(frozen=True)
class Examples:
    items: Items
    prediction: Prediction  # as it is delivered
    is_answer: np.ndarray  # (N,)
    classes: list[str]

    @cached_property
    def labels(self) -> np.ndarray:
        return self.prediction.labels

    @property
    def confidence(self) -> np.ndarray:
        return self.prediction.confidence[:, 0]

    def show(
        self, rows: Iterable[int], others: Iterable[int] | None = None
    ) -> list[dict[str, Any]]:
        """Describe the items in `rows`, each beside one of the `others`, or else its runner-up."""
        rows = list(rows)
        if others is None:
            others = np.argsort(self.prediction.probabilities[rows], axis=1)[:, -2:][:, 0]
        return [
            {
                "id": str(self.items.ids.iloc[row]),
                "text": self._text(row),
                "picture": self._picture(row),
                "label": self.labels[row],
                "other": other if other < len(self.classes) else None,
                "confidence": None if self.is_answer[row] else self.confidence[row],
            }
            for row, other in zip(rows, others, strict=True)
        ]

    def least_sure(self, rows: np.ndarray, count: int = LISTED) -> list[dict[str, Any]]:
        unsure = rows[self.confidence[rows] < SURE]
        return self.show(unsure[np.argsort(self.confidence[unsure], kind="stable")[:count]])

    def overruled(self, votes: Votes) -> tuple[int, list[dict[str, Any]]]:
        """Return how many of the model's labels differ from the majority vote, and the surest."""
        majority = votes.majority()
        rows = np.flatnonzero((majority >= 0) & (majority != self.labels) & ~self.is_answer)
        surest = rows[np.argsort(-self.confidence[rows], kind="stable")[:LISTED]]
        return len(rows), self.show(surest, majority[surest])

    def _text(self, row: int) -> str:
        """Return the start of an item's text, or else its first columns."""
        items, cells = self.items, {}
        if items.texts is not None:
            return _cut(items.texts[row], EXCERPT)
        if items.table is not None:
            cells = items.table.iloc[row, :COLUMNS].dropna().to_dict()
        elif items.vectors is not None and not sp.issparse(items.vectors):
            cells = dict(
                zip(items.columns.get("columns", []), items.vectors[row, :COLUMNS], strict=False)
            )
        return " · ".join(f"{_cut(str(name), CELL)}: {_cell(cell)}" for name, cell in cells.items())

    def _picture(self, row: int) -> str | None:
        if self.items.images is None:
            return None
        return data_uri("jpeg", thumbnail(self.items.images[row], THUMBNAIL))


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _cell(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.7g}" if isinstance(value, float | np.floating) else _cut(str(value), CELL)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
