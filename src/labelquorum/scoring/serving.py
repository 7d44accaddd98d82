"""Labels the raw items of an MLflow request."""

import base64
import binascii
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.data.names import as_text, as_texts
from labelquorum.errors import InputError
from labelquorum.readers.arrays import as_table
from labelquorum.readers.folder import Folder
from labelquorum.readers.options import InputOptions
from labelquorum.readers.tables import Table
from labelquorum.scoring.batch import Part, Scorer


def label_request(scorer: Scorer, request: Any) -> pd.DataFrame:
    """Label a table like the items, a list of texts or images, or a matrix of features."""
    labels = scorer.label(_as_part(scorer, request)).drop(columns="held_out")
    if "label_set" in labels:
        labels["label_set"] = labels["label_set"].map(list)
    return labels


def _as_part(scorer: Scorer, request: Any) -> Part:
    if isinstance(request, list) and request and isinstance(request[0], list):
        request = np.array(request)
    if not isinstance(request, pd.DataFrame) and getattr(request, "ndim", 0) == 2:
        frame, features = pd.DataFrame(index=range(request.shape[0])), request
    else:
        frame, features = pd.DataFrame(request).rename(columns=str), None
    if (
        len(frame) == 1 and frame.size and all(map(_is_column, frame.iloc[0]))
    ):  # MLflow takes these for one row
        frame = pd.DataFrame(frame.iloc[0].to_dict())
    featurizer, is_numbered = (
        scorer.model.featurizer,
        list(frame) == [*map(str, range(frame.shape[1]))],
    )
    if list(frame) == ["0"] and featurizer.kind in ("texts", "images"):
        frame.columns = ["text" if featurizer.kind == "texts" else "image"]
    elif frame.shape[1] == featurizer.width_given > 0 and is_numbered:  # MLflow's form of a matrix
        frame, features = frame[[]], frame.to_numpy(np.float32)
    table = as_table(frame, "request")
    frame, id_name = table.frame, table.find(scorer.id_name or "id") or table.find("id")
    ids, links = table[id_name] if id_name else pd.Series(np.arange(len(frame))), None
    if "image" in table:  # never a path: a caller must not read the server's files
        frame[table.find("image")] = table["image"].map(_decoded)
    if "neighbours" in table:
        lists = zip(as_texts(ids), frame.pop(table.find("neighbours")), strict=True)
        pairs = [(node, as_text(end)) for node, ends in lists for end in ends]
        links = np.array(pairs, object).reshape(-1, 2)
    if "features" in table and "features" not in scorer.model.columns.get("list", []):
        features = np.array(frame.pop(table.find("features")).tolist())
    table = Table(frame, "request")
    folder = Folder(InputOptions(), fitting=False, given={"items": table}, features=features)
    return Part(ids, scorer.part(folder, table, ids).items, links=links)


def _is_column(cell: Any) -> bool:
    return isinstance(cell, list | np.ndarray) and all(isinstance(text, str) for text in cell)


def _decoded(cell: Any) -> bytes:
    if isinstance(cell, bytes):
        return cell
    try:
        return base64.b64decode("".join(cell.split()), validate=True)
    except binascii.Error, AttributeError:
        raise InputError("request: an image must be bytes or base64") from None
