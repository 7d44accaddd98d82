"""Asks sources, and sorts their answers: votes in the classes, bare clusters, or failures."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from labelquorum.common.geometry import one_hot, shares
from labelquorum.data.names import as_texts
from labelquorum.data.opinions import class_indices
from labelquorum.errors import InputError, one_line
from labelquorum.readers.labels import check_stray_votes
from labelquorum.sources import Source
from labelquorum.sources.corpus import Corpus


@dataclass
class Answers:
    corpus: Corpus
    classes_are_named: bool
    unknown_votes: str
    named: dict[str, np.ndarray] = field(default_factory=dict)  # (N, C)
    clusterings: dict[str, np.ndarray] = field(default_factory=dict)  # (N, K)
    dropped: dict[str, str] = field(default_factory=dict)  # with the reason

    def ask(self, name: str, source: Source) -> None:
        if source.needs == "texts" and self.corpus.words is None:
            self.dropped[name] = "too few words recur"
            return
        may_be_named = self.classes_are_named and not source.clusters
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                answer = self.corpus.once(source.vote, None if source.clusters else name)
            column, is_named = as_column(
                name, answer, self.corpus, may_be_named, self.unknown_votes
            )
        except InputError, MemoryError:
            raise
        except Exception as error:
            self.dropped[name] = f"failed with {type(error).__name__}: {one_line(error)}"
            return
        if is_named:
            self.named[name] = column
        elif len(np.unique(column[column.any(1)].argmax(1))) < 2:
            self.dropped[name] = "found a single cluster"
        else:
            self.clusterings[name] = column

    def failure(self, what: str) -> InputError:
        return InputError(what + "".join(f"; {name}: {why}" for name, why in self.dropped.items()))


def as_column(
    name: str, answer: Any, corpus: Corpus, may_be_named: bool, unknown_votes: str
) -> tuple[np.ndarray, bool]:
    """Return a source's answer as (N, K) probabilities, and whether its columns are the classes."""
    if len(answer) != len(corpus):
        raise ValueError(f"{len(answer)} answers for {len(corpus)} items")
    if np.ndim(answer) == 1:
        labels = as_texts(pd.Series(list(answer), dtype=object))
        answer = pd.get_dummies(labels.mask(labels == "-1"))
    column = np.nan_to_num(np.asarray(answer, dtype=np.float32), posinf=-1)
    if (column < 0).any():
        raise ValueError("probabilities must be finite and not negative")
    if isinstance(answer, pd.DataFrame) and may_be_named:
        places = class_indices(as_texts(answer.columns.to_series()), corpus.classes)
        if (places >= 0).any():
            strays = answer.columns[places < 0]
            check_stray_votes(strays, corpus.classes, unknown_votes, f"source {name}")
            known = places[column.argmax(1), None] >= 0
            return shares(column @ one_hot(places, corpus.n_classes)) * known, True
    return shares(column), False
