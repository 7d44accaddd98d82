"""The tables of a run's results."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from labelquorum.common.picking import typical_of_each
from labelquorum.data.items import Items
from labelquorum.data.votes import Quorum
from labelquorum.encoders.featurizer import Embedding
from labelquorum.encoders.words import telling_words
from labelquorum.reporting.titles import class_titles
from labelquorum.verdict.verdict import Verdict


def sources_table(
    quorum: Quorum, gamma: Mapping[str, float], verdict: Verdict, classes: list[str], n_fitted: int
) -> pd.DataFrame:
    """Return a row for each source, with its accuracy as the gold and the labels show it."""
    votes, quality = quorum.votes, verdict.quality
    columns = {
        "coverage": votes.counts / n_fitted,
        "gamma": [gamma.get(name) for name in votes.names],
        "estimated_accuracy": quality.accuracy,
        "dropped": None,
        "accuracy_lower": (quality.accuracy - quality.margin).clip(0, 1),
        "accuracy_upper": (quality.accuracy + quality.margin).clip(0, 1),
    }
    by_class = zip(classes, quality.by_class.T, strict=True)
    columns |= {f"accuracy_on_{name}": column for name, column in by_class}
    table = pd.DataFrame(columns, index=votes.names, dtype=float)
    table = table.reindex(sorted({*votes.names, *quorum.dropped})).fillna({"coverage": 0.0})
    table["gamma"] = table["gamma"].where(table["coverage"] > 0)
    table["dropped"] = pd.Series(quorum.dropped, dtype="str")
    return table.rename_axis("source").reset_index()


def confusions_table(quorum: Quorum, verdict: Verdict, classes: list[str]) -> pd.DataFrame:
    """Return each source's confusion matrix against the final labels, a row per cell that is not
    empty."""
    votes, names = quorum.votes, np.array(classes, dtype=object)
    cells = pd.DataFrame(
        {
            "source": votes.source,
            "label": verdict.probabilities.argmax(1)[votes.item],
            "vote": votes.labels,
        }
    )
    cells = cells.groupby(["source", "label", "vote"]).size().rename("items").reset_index()
    return cells.assign(
        source=np.array(votes.names, dtype=object)[cells.source],
        label=names[cells.label],
        vote=names[cells.vote],
    )


def display_names(classes: pd.DataFrame) -> list[str]:
    """Return each label of `classes.csv`, with its title where it has one."""
    titles = classes["title"].astype("str").fillna("")
    return [
        f"{label}: {title}" if title and title != label else label
        for label, title in zip(classes["label"], titles, strict=True)
    ]


def classes_table(
    items: Items,
    embedding: Embedding,
    vocabulary: list[str] | None,
    classes: list[str],
    labels: np.ndarray,
    class_shares: Mapping[str, np.ndarray],
) -> pd.DataFrame:
    """Return each class with its size, its most telling words, its most typical items and its
    share."""
    table = pd.DataFrame({"label": classes, "items": np.bincount(labels, minlength=len(classes))})
    if vocabulary and embedding.words is not None:
        table["words"] = telling_words(embedding.words, vocabulary, labels, len(classes))
    table["title"] = class_titles(items, classes, labels, table.get("words"))
    typical = typical_of_each(embedding.features, labels, len(classes), 5)
    return table.assign(
        typical_ids=[", ".join(map(str, items.ids.iloc[rows])) for rows in typical],
        **class_shares,
    )
