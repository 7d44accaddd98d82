"""The report: one page that needs no network."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jinja2 import Environment, PackageLoader, StrictUndefined

from labelquorum.data.items import Image
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.readers.images import open_image
from labelquorum.reporting.plots import colour_of
from labelquorum.review.rows import typical_items
from labelquorum.uncertainty.prediction import Prediction, explain

MAX_SOURCES, MAX_COMPARED, MAX_DOUBTFUL, MAX_PICTURED = 50, 12, 15, 200
UNSURE = 0.6


def write_report(
    items: pd.DataFrame,
    embedding: Embedding,
    quorum: Quorum,
    corrected_votes: Votes,
    prediction: Prediction,
    sources: pd.DataFrame,
    confusions: pd.DataFrame,
    classes: pd.DataFrame,
    review: pd.DataFrame,
    scores: dict[str, Any],
    **plots: bytes,
) -> str:
    def pictures(rows: np.ndarray) -> list[str]:
        return [*map(_thumbnail, items["image"].iloc[rows])] if "image" in items else []

    typical = typical_items(embedding, prediction.labels, len(classes), 5)
    slips = confusions[confusions["label"] != confusions["vote"]].sort_values(
        "items", kind="stable"
    )
    doubtful = _records(review[review["why"] == "doubtful"].head(MAX_DOUBTFUL))
    if "image" in items:
        rows = pd.Index(items["id"].astype("str")).get_indexer([row["id"] for row in doubtful])
        doubtful = [
            row | {"picture": one} for row, one in zip(doubtful, pictures(rows), strict=True)
        ]
    environment = Environment(
        loader=PackageLoader("labelquorum.reporting", ""),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters["percent"] = lambda value: "" if pd.isna(value) else f"{value:.1%}"
    environment.filters["png"] = lambda content: _data_uri("png", content)
    return environment.get_template("report.html").render(
        n_items=len(items),
        unsure=float((prediction.confidence[:, 0] < UNSURE).mean()),
        scores=scores,
        guarantee=explain(scores["guarantee"]),
        to_review=review["why"].value_counts().to_dict(),
        classes=[
            row
            | {
                "size": row["items"],
                "colour": colour_of(label),
                "pictures": pictures(rows) if label < MAX_PICTURED else [],
                "text": items["text"].iloc[rows[0]] if "text" in items and len(rows) else None,
            }
            for label, (row, rows) in enumerate(zip(_records(classes), typical, strict=True))
        ],
        sources=_records(sources.nlargest(MAX_SOURCES, "coverage").sort_index()),
        n_sources=len(sources),
        slips={
            row["source"]: row for row in _records(slips.drop_duplicates("source", keep="last"))
        },
        agreement=agreement(_busiest(quorum.votes)),
        corrections=corrections(
            _busiest(quorum.trusted), _busiest(corrected_votes), prediction.labels
        ),
        doubtful=doubtful,
        **plots,
    )


def _busiest(votes: Votes) -> Votes:
    order = np.argsort(-votes.counts, kind="stable")
    return votes.without(
        np.array(votes.names)[order[min(MAX_COMPARED, (votes.counts > 0).sum()) :]]
    )


def agreement(votes: Votes) -> dict[str, list[float]]:
    """Return how often each two sources vote alike where both vote; NaN if they never do."""

    def shared(rows: np.ndarray, n_rows: int) -> np.ndarray:
        marks = sp.csr_array((np.ones(len(rows)), (rows, votes.source)), (n_rows, votes.n_sources))
        return (marks.T @ marks).toarray()

    cells, alike = np.unique(votes.item * votes.n_classes + votes.labels, return_inverse=True)
    both = shared(votes.item, votes.n_items)
    rates = shared(alike, len(cells)) / np.where(both > 0, both, np.nan)
    return dict(zip(votes.names, rates.tolist(), strict=True))


def corrections(before: Votes, after: Votes, labels: np.ndarray) -> dict[str, list[float]]:
    """Return for each source the share of its votes that IDNC changed, and that agree with the
    final `labels` before and after. Empty if it changed none."""
    changed = before.labels != after.labels
    if not changed.any():
        return {}
    columns = (changed, before.labels == labels[before.item], after.labels == labels[after.item])
    return dict(
        zip(
            before.names, np.transpose([*map(before.mean_by_source, columns)]).tolist(), strict=True
        )
    )


def _thumbnail(image: Image) -> str:
    picture, buffer = open_image(image, 56), io.BytesIO()
    picture.thumbnail((56, 56))
    picture.save(buffer, "JPEG")
    return _data_uri("jpeg", buffer.getvalue())


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
