"""Every source with its commonest mistake, and the diagnostics that compare the busiest."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelquorum.data.votes import Votes
from labelquorum.reporting.ranking import Ranking

MAX_LISTED, MAX_COMPARED = 10_000, 12


def describe_sources(
    ranking: Ranking, confusions: pd.DataFrame, given: list[str]
) -> list[dict[Any, Any]]:
    """Return the ranking's rows. Those that are not among the user's `given` ones are built in."""
    slips = confusions[confusions["label"] != confusions["vote"]]
    slips = slips.sort_values("items", kind="stable").drop_duplicates("source", keep="last")
    columns = ["source", "votes", "score", "ranked", "accuracy_lower", "accuracy_upper", "dropped"]
    table = ranking.table[columns].head(MAX_LISTED)
    table = table.join(slips.set_index("source").rename(columns={"items": "times"}), on="source")
    table["built_in"] = ~table["source"].isin(given)
    return table.astype(object).where(table.notna(), None).to_dict("records")


def busiest(votes: Votes) -> Votes:
    """Return the votes of the sources that vote most."""
    order = np.argsort(-votes.counts, kind="stable")
    count = min(MAX_COMPARED, (votes.counts > 0).sum())
    return votes.without(np.array(votes.names)[order[count:]])


def agreement(votes: Votes) -> dict[str, list[float]]:
    """Return how often each two sources vote alike where both vote; NaN if they never do."""

    def shared(rows: np.ndarray, n_rows: int) -> np.ndarray:
        marks = sp.csr_array((np.ones(len(rows)), (rows, votes.source)), (n_rows, votes.n_sources))
        return (marks.T @ marks).toarray()

    cells, alike = np.unique(votes.item * votes.n_classes + votes.labels, return_inverse=True)
    both = shared(votes.item, votes.n_items)
    rates = shared(alike, len(cells)) / np.where(both > 0, both, np.nan)
    return dict(zip(votes.names, rates.tolist(), strict=True))


def corrections(before: Votes, after: Votes) -> dict[str, float]:
    """Return the share of each source's votes that IDNC changed, for those where it changed any.

    `after` may hold only some of the sources, and only a sample of the items.
    """
    before = before.from_sources(after.names)
    before = before.where(np.isin(before.item, after.voted))
    changed = zip(before.names, before.mean_by_source(before.labels != after.labels), strict=True)
    return {name: float(share) for name, share in changed if share > 0}
