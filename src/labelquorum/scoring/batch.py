"""Cuts a batch into parts that are labelled one by one, so that memory does not follow its size."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from labelquorum.common.cluster import spread
from labelquorum.data.items import Items, as_edges
from labelquorum.data.names import as_texts
from labelquorum.data.votes import Votes
from labelquorum.errors import InputError, refuse
from labelquorum.model import Model
from labelquorum.readers.folder import Folder
from labelquorum.readers.images import content_of
from labelquorum.readers.items import read_part
from labelquorum.readers.options import InputOptions
from labelquorum.readers.tables import Table
from labelquorum.readers.votes import read_known_votes
from labelquorum.scoring.asking import BatchAnswers, ask_about_doubts, with_model_answers
from labelquorum.sources.llm import LlmSettings
from labelquorum.uncertainty.acceptance import accepted_labels
from labelquorum.uncertainty.prediction import Prediction, labels_table

CELLS = 2**21  # features or probabilities in one part
ENCODED_ROWS = 1024  # in a part of texts or images


@dataclass(frozen=True)
class Part:
    ids: pd.Series
    items: Items
    votes: Votes | None = None
    links: np.ndarray | None = None  # (E, 2) ids
    answers: Votes | None = None  # of language models

    def with_edges(self) -> Items:
        """Return the items with the links that join two of them."""
        if self.links is None:
            return self.items
        ends = pd.Index(as_texts(self.ids)).get_indexer(self.links.ravel()).reshape(-1, 2)
        return replace(self.items, edges=as_edges(ends[ends.min(1) >= 0], len(self.items)))


@dataclass(frozen=True)
class Scorer:
    model: Model
    coverage: float = 0.9
    per_class: bool = False
    device: str = "cpu"
    accept: float | None = None
    sources: tuple[str, ...] = ()  # the functions and language models that the user named again

    def label(self, part: Part) -> pd.DataFrame:
        """Return the labels table, with each item's `distance` and `novelty`."""
        model, (features, cast) = self.model, self._features_and_votes(part)
        votes = _joined(cast, part.votes)
        probabilities = model.from_features(features, part.items, votes)
        prediction = Prediction.of(probabilities, model.calibration, self.coverage, self.per_class)
        if part.answers and len(part.answers.item):
            answered = _joined(part.answers, votes)
            prediction = with_model_answers(
                prediction, model.from_features(features, part.items, answered)
            )
        if self.accept:
            # The gold was scored as new items are, with the votes of the sources that run. Other
            # votes make a score surer than that gold can vouch for, so they only take a label out.
            alone = model.from_features(features, part.items, cast) if part.votes else probabilities
            accepted = accepted_labels(model.calibration, alone, self.accept, only_these=False)
            accepted &= alone.argmax(1) == prediction.labels
            prediction = replace(prediction, accepted=accepted)
        table = labels_table(
            pd.DataFrame({"id": part.ids, "held_out": True}), model.classes, prediction
        )
        if model.reference:
            table["distance"] = model.reference.distance(features, prediction.labels)
        if model.reference and model.reference.sample:
            table["novelty"] = model.reference.sample.novelty(model.featurizer.points(features))
        return table

    def points(self, part: Part, rows: np.ndarray) -> np.ndarray:
        """Return the points of some `rows`, between which distances are taken."""
        model = self.model
        if model.featurizer.kind == "graph":
            features = model.features(part.items, part.ids, part.links, self.device)[rows]
        else:
            features = model.features(part.items.take(rows), part.ids.iloc[rows], None, self.device)
        return model.featurizer.points(features)

    def _features_and_votes(self, part: Part) -> tuple[np.ndarray, Votes]:
        """Return a part's features, and the votes of the sources that run."""
        features = self.model.features(part.items, part.ids, part.links, self.device)
        items = part.with_edges() if self.sources else part.items
        return features, self.model.source_votes(features, items, self.sources, self.device)

    def _certainty(self, part: Part) -> np.ndarray:
        features, cast = self._features_and_votes(part)
        return self.model.from_features(features, part.items, _joined(cast, part.votes)).max(1)

    def ask(self, folder: Folder, settings: LlmSettings) -> BatchAnswers:
        """Go through the batch once to find the doubtful items, and ask the language models."""
        waiting: deque[Items] = deque()

        def parts() -> Iterator[Part]:
            for part in self.parts(folder):
                waiting.append(part.items)
                yield part

        found = ((waiting.popleft(), sure) for sure in spread(Scorer._certainty, self, parts()))
        return ask_about_doubts(self.model, list(self.sources), settings, found)

    @property
    def id_name(self) -> str | None:
        """The column of ids in the fit, if it had one."""
        return next(iter(self.model.columns.get("id", [])), None)

    def folder(self, options: InputOptions) -> Folder:
        return Folder(options, fitting=False, fitted_id=self.id_name)

    def label_all(self, folder: Folder, answers: Votes | None = None) -> Iterator[pd.DataFrame]:
        return spread(Scorer.label, self, self.parts(folder, answers))

    def part(self, folder: Folder, table: Table, ids: pd.Series, first: int = 0) -> Part:
        if not len(table):
            return Part(ids, Items(np.zeros(0, bool)))
        return Part(ids, read_part(folder, table, ids, first, self.model.columns))

    def parts(self, folder: Folder, answers: Votes | None = None) -> Iterator[Part]:
        model = self.model
        if model.featurizer.kind == "graph":  # a node's neighbours may be anywhere in it
            tables: Iterator[tuple[Table, pd.Series]] = iter([(folder.items, folder.ids)])
        elif folder.find("edges"):
            raise InputError(
                f"the batch has edges, and the model was fitted on {model.featurizer.kind}"
            )
        else:
            encodes = model.featurizer.pretrained or model.featurizer.simclr is not None
            width = max(len(model.classes), model.classifier.hidden_weight.shape[1])
            tables = folder.parts(ENCODED_ROWS if encodes else max(256, CELLS // width))
        links, first = _links(folder), 0
        votes = read_known_votes(folder, model.classes, model.sources)
        for table, ids in tables:
            rows = np.arange(first, first + len(table))
            part = self.part(folder, table, ids, first)
            if part.items.images:  # a worker need not see this disk
                images = [content_of(image) for image in part.items.images]
                part = replace(part, items=replace(part.items, images=[*images]))
            part = replace(part, votes=votes and votes.of_items(rows), links=links)
            yield replace(part, answers=answers and answers.of_items(rows))
            first += len(table)


def _joined(votes: Votes, more: Votes | None) -> Votes:
    """Add the votes of other sources. A source that is in both counts once."""
    return votes.join(more.without(votes.names)) if more else votes


def _links(folder: Folder) -> np.ndarray | None:
    table = folder.table("edges")
    if table is None:
        return None
    ends = pd.concat([as_texts(table["source"]), as_texts(table["target"])], axis=1)
    refuse(np.flatnonzero(ends.isna().any(axis=1)) + 1, table.name, "rows lack an id")
    return ends.to_numpy(object)
