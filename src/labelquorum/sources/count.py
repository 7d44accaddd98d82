"""Finds how many classes there are, where the user has not said."""

from dataclasses import replace

import numpy as np

from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.readers.opinions import with_clusters
from labelquorum.sources.communities import find_communities
from labelquorum.sources.infer import make_corpus, rows_to_vote_on


def with_found_classes(
    items: Items, embedding: Embedding, opinions: Opinions, seed: int
) -> Opinions:
    """Return the opinions, with unnamed clusters added to their classes up to the count found."""
    rows = rows_to_vote_on(items, opinions, seed)
    corpus = make_corpus(items, embedding, opinions, rows, seed, "cpu")
    sizes = np.bincount(find_communities(corpus.graph, 0.5, seed))
    classes = with_clusters(opinions.classes, len(sizes))
    count = len(classes)
    no_votes = Votes.from_columns({}, len(items), count)
    return replace(
        opinions, classes=classes, votes=no_votes, is_open=False, stable_counts={"found": count}
    )


def explain_counts(counts: dict[str, int]) -> list[str]:
    """Return a sentence on the count that was found and its alternatives, if it was not given."""
    if not counts:
        return []
    offers = [f"{counts[way]} for {way} ones" for way in ("coarser", "finer") if way in counts]
    advice = f" Other counts are stable too: set classes to {', or '.join(offers)}."
    return [f"Found {counts['found']} classes." + (advice if offers else "")]
