"""Finds the groups of a batch's items that the fitted data had few or none of."""

from typing import Any

import numpy as np
import pandas as pd

from labelquorum.common import geometry
from labelquorum.data.items import Items
from labelquorum.encoders.languages import languages_of
from labelquorum.encoders.words import Words, telling_words
from labelquorum.readers.folder import Folder
from labelquorum.reporting.titles import column_titles, named_columns
from labelquorum.scoring.batch import Scorer
from labelquorum.sources.communities import find_communities
from labelquorum.storage.parts import Parts

SAMPLED, NEIGHBOURS, RESOLUTION = 5000, 4, 2.0
FAR = 0.7  # the novelty from which an item may join a group
GROWTH = 1.5  # how many times denser than the fitted items the batch must be there
LEAST_ITEMS, MAX_GROUPS, SHOWN_IDS = 5, 12, 5


def new_groups(scorer: Scorer, folder: Folder, batch_labels: Parts) -> list[dict[str, Any]]:
    """Describe the largest new groups in a sample of the batch."""
    n_items, tables, sampled, blocks = len(batch_labels), [], [], []
    for table, part in zip(batch_labels, scorer.parts(folder), strict=True):
        rows = geometry.sample_rows(len(table), -(-SAMPLED * len(table) // n_items))
        tables.append(table.iloc[rows])
        sampled.append(part.items.take(rows))
        blocks.append(scorer.points(part, rows))
    labels, points = pd.concat(tables, ignore_index=True), np.vstack(blocks)
    fitted = scorer.model.reference and scorer.model.reference.sample
    far = np.flatnonzero(labels["novelty"] >= FAR)
    if not fitted or len(far) < LEAST_ITEMS:
        return []
    graph = geometry.as_graph(geometry.neighbours(points[far], NEIGHBOURS))
    groups = np.zeros(len(points), np.int64)  # 0 is all the rest
    groups[far] = 1 + find_communities(graph, RESOLUTION, seed=0)
    # An odd item is far from everything. One of a new kind has its neighbours in the batch.
    around = geometry.nearest(points, np.vstack([points, fitted.points]), NEIGHBOURS + 1)[:, 1:]
    labels["company"] = (around < len(points)).mean(1)
    least_company = GROWTH * len(points) / (GROWTH * len(points) + len(fitted.points))
    descriptions = _describe(sampled, groups)
    found = [
        {
            "items": round(len(members) / len(labels) * n_items),
            "words": descriptions[group],
            "label": members["label"].mode()[0],
            "ids": members.nlargest(SHOWN_IDS, "company")["id"].astype("str").tolist(),
        }
        for group, members in labels.groupby(groups)
        if group and len(members) >= LEAST_ITEMS and members["company"].mean() >= least_company
    ]
    return sorted(found, key=lambda group: -group["items"])[:MAX_GROUPS]


def _describe(parts: list[Items], groups: np.ndarray) -> list[str]:
    """Return each group's words or columns. The fit's vocabulary would lack the new words."""
    texts, n_groups = [text for items in parts for text in items.texts or []], groups.max() + 1
    words = Words.fit(texts, languages_of(texts)) if texts else None
    if words:
        weighted = words.projection.tf_idf(words.count(texts))
        return telling_words(weighted, words.vocabulary, groups, n_groups)
    return column_titles(pd.concat(map(named_columns, parts), ignore_index=True), groups, n_groups)
