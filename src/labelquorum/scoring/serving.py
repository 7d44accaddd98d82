"""Labels the raw items of an MLflow request."""

import base64
import binascii
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.data.items import Items, as_vectors
from labelquorum.data.names import as_text, as_texts
from labelquorum.errors import InputError
from labelquorum.readers.folder import Folder
from labelquorum.readers.options import InputOptions
from labelquorum.readers.tables import Table
from labelquorum.scoring.batch import Part, Scorer


def label_request(scorer: Scorer, request: Any) -> pd.DataFrame:
    """`request` is a table like the items, a list of texts or images, or a matrix of features."""
    labels = scorer.label(_as_part(scorer, request)).drop(columns="held_out")
    if "label_set" in labels:
        labels["label_set"] = labels["label_set"].map(list)
    return labels


def _as_part(scorer: Scorer, request: Any) -> Part:
    if isinstance(request, list) and request and isinstance(request[0], list):
        request = np.array(request)
    if not isinstance(request, pd.DataFrame) and getattr(request, "ndim", 0) == 2:
        ids = pd.Series(np.arange(request.shape[0]))
        return Part(
            ids, Items(np.ones(len(ids), bool), vectors=as_vectors(request, "request", ids))
        )
    frame = pd.DataFrame(request).reset_index(drop=True).rename(columns=str)
    if frame.columns.tolist() == ["0"] and scorer.model.featurizer.kind in ("texts", "images"):
        frame.columns = ["text" if scorer.model.featurizer.kind == "texts" else "image"]
    table = Table(frame, "request")
    if image := table.find("image"):  # never a path: a caller must not read the server's files
        frame[image] = frame[image].map(_decoded)
    ids, links = table["id"] if "id" in table else pd.Series(np.arange(len(frame))), None
    if neighbours := table.find("neighbours"):
        lists = zip(as_texts(ids), frame.pop(neighbours), strict=True)
        links = np.array([(a, as_text(b)) for a, ends in lists for b in ends], object).reshape(
            -1, 2
        )
    ready = frame.pop(column) if (column := table.find("features")) else None
    folder = Folder(InputOptions(), fitting=False, given={"items": table})
    if ready is not None and len(frame):
        folder.features = np.array(ready.tolist())
    return Part(ids, scorer.part(folder, table, ids).items, links=links)


def _decoded(cell: Any) -> bytes:
    try:
        return (
            cell
            if isinstance(cell, bytes)
            else base64.b64decode("".join(cell.split()), validate=True)
        )
    except (binascii.Error, AttributeError):
        raise InputError("request: an image must be bytes or base64") from None
