"""Cuts a batch into parts that are labelled one by one, so that memory does not follow its size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from labelquorum.common.cluster import spread
from labelquorum.data.items import Items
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


@dataclass(frozen=True)
class Scorer:
    model: Model
    coverage: float = 0.9
    per_class: bool = False
    device: str = "cpu"
    accept: float | None = None

    def label(self, part: Part) -> pd.DataFrame:
        """Return the labels table, with each item's `distance` from the fitted data."""
        model = self.model
        features = model.features(part.items, part.ids, part.links, self.device)
        probabilities = model.from_features(features, part.items, part.votes)
        prediction = Prediction.of(probabilities, model.calibration, self.coverage, self.per_class)
        if self.accept:
            # The gold was scored as new items are, with no votes but the rules'. Other votes make
            # a score surer than that gold can vouch for, so they can only take a label out.
            alone = model.from_features(features, part.items) if part.votes else probabilities
            accepted = accepted_labels(model.calibration, alone, self.accept, only_these=False)
            accepted &= alone.argmax(1) == prediction.labels
            prediction = replace(prediction, accepted=accepted)
        table = labels_table(
            pd.DataFrame({"id": part.ids, "held_out": True}), model.classes, prediction
        )
        if model.reference:
            table["distance"] = model.reference.distance(features, prediction.labels)
        return table

    @property
    def id_name(self) -> str | None:
        """The column of ids in the fit, if it had one."""
        return next(iter(self.model.columns.get("id", [])), None)

    def folder(self, options: InputOptions) -> Folder:
        return Folder(options, fitting=False, fitted_id=self.id_name)

    def label_all(self, folder: Folder) -> Iterator[pd.DataFrame]:
        return spread(Scorer.label, self, self.parts(folder))

    def part(self, folder: Folder, table: Table, ids: pd.Series, first: int = 0) -> Part:
        if not len(table):
            return Part(ids, Items(np.zeros(0, bool)))
        return Part(ids, read_part(folder, table, ids, first, self.model.columns))

    def parts(self, folder: Folder) -> Iterator[Part]:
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
            yield replace(part, votes=votes and votes.of_items(rows), links=links)
            first += len(table)


def _links(folder: Folder) -> np.ndarray | None:
    table = folder.table("edges")
    if table is None:
        return None
    ends = pd.concat([as_texts(table["source"]), as_texts(table["target"])], axis=1)
    refuse(np.flatnonzero(ends.isna().any(axis=1)) + 1, table.name, "rows lack an id")
    return ends.to_numpy(object)
