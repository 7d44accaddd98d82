"""Finds how many classes there are, where the user has not said."""

from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score

from labelquorum.common import geometry
from labelquorum.data.items import WIDE, Items
from labelquorum.data.opinions import Opinions, with_clusters
from labelquorum.data.votes import Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.sources.communities import find_communities
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.infer import make_corpus, rows_to_vote_on

RESOLUTIONS, SEARCHES = np.geomspace(0.025, 25, 21), 3
MAX_ITEMS, NEIGHBOURS, MEASURED = 12_000, 15, 1500  # on the ladder; of each; for silhouettes
CLOSURE, APARTNESS, LOPSIDEDNESS = 2.0, 1.5, -0.6  # their weights, beside stability
STRAY = 0.05  # of the mean size: a smaller community is not counted
OFFERED = 1.25, 4  # the least and the most ratio between the count found and one offered beside it


def with_found_classes(
    items: Items, embedding: Embedding, opinions: Opinions, seed: int
) -> Opinions:
    """Return the opinions, with unnamed clusters added to their classes up to the count found."""
    rows = rows_to_vote_on(items, opinions, seed)
    counts = stable_counts(make_corpus(items, embedding, opinions, rows, seed, "cpu"))
    has_other = opinions.other is not None
    classes = with_clusters(opinions.classes, counts["found"] + has_other)
    counts["found"] = len(classes) - has_other
    no_votes = Votes.from_columns({}, len(items), len(classes))
    return replace(opinions, classes=classes, votes=no_votes, is_open=False, stable_counts=counts)


def stable_counts(corpus: Corpus) -> dict[str, int]:
    """Return the count that was "found", and the next "coarser" and "finer" that are stable too."""
    points = _points(corpus)
    counts, merits, partitions = _ladder(points, corpus.seed)
    if not len(counts):
        return {"found": 2}
    merits = uniform_filter1d(merits, 3, mode="nearest")
    found = {"found": int(counts[merits.argmax()])}
    is_peak = merits == maximum_filter1d(merits, 3)
    for way, ratios in (("coarser", found["found"] / counts), ("finer", counts / found["found"])):
        rungs = np.flatnonzero((OFFERED[0] <= ratios) & (ratios <= OFFERED[1]))
        if len(rungs):  # the best of the peaks, or else the best rung
            found[way] = int(counts[max(rungs, key=lambda rung: (is_peak[rung], merits[rung]))])
    if "coarser" not in found and found["found"] > 2:  # no resolution joins what no edge does
        found["coarser"] = _coarser_by_centres(points, partitions[merits.argmax()], found["found"])
    return found


def _coarser_by_centres(points: np.ndarray, labels: np.ndarray, count: int) -> int:
    """Merge the `count` largest communities by their centres, and stop before the longest step."""
    centres = geometry.shares(geometry.one_hot(labels, count).T) @ points
    heights = linkage(centres, "average")[:, 2]
    return count - 1 - int(np.diff(heights).argmax())


def _points(corpus: Corpus) -> np.ndarray:
    points = corpus.components if corpus.edges is None else corpus.smooth(corpus.components, 10)
    points = points[geometry.sample_rows(len(points), MAX_ITEMS, corpus.seed)]
    # Copies would fill each other's neighbourhoods, and pass for a class.
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    return geometry.unit(points) if points.shape[1] >= WIDE else points


def _ladder(points: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return the count, merit and communities of each resolution that divides the points.

    Communities have merit if the next resolutions find them too, if they hold their members'
    neighbours, and if they lie apart. One that holds nearly everything does all that too easily.
    """
    if len(points) < 4:
        return np.zeros(0), np.zeros(0), []
    nearest = geometry.neighbours(points, min(NEIGHBOURS, max(1, len(points) // 6)))
    graph, measured = geometry.as_graph(nearest), geometry.sample_rows(len(points), MEASURED)
    distances = pairwise_distances(points[measured])
    rungs = [[find_communities(graph, r, seed + k) for k in range(SEARCHES)] for r in RESOLUTIONS]
    counts, merits, partitions = [], [], []
    for step, (first, *again) in enumerate(rungs):
        sizes = np.bincount(first)
        count = (sizes >= STRAY * sizes.mean()).sum()
        if not 1 < len(np.unique(first[measured])) <= len(measured) / 2 or count < 2:
            continue
        beside = [rungs[near][0] for near in (step - 1, step + 1) if 0 <= near < len(rungs)]
        stability = np.mean([adjusted_rand_score(one, other) for one in again for other in beside])
        closure = np.mean(first[nearest] == first[:, None])
        apart = silhouette_score(distances, first[measured], metric="precomputed")
        counts.append(count)
        partitions.append(first)
        lopsidedness = np.square(sizes / sizes.sum()).sum()
        merits.append(
            stability + CLOSURE * closure + APARTNESS * apart + LOPSIDEDNESS * lopsidedness
        )
    return np.array(counts), np.array(merits), partitions


def explain_counts(counts: dict[str, int]) -> list[str]:
    """Return a sentence on the count that was found and its alternatives, if it was not given."""
    if not counts:
        return []
    offers = [f"{counts[way]} for {way} ones" for way in ("coarser", "finer") if way in counts]
    advice = f" The most stable counts nearby: set classes to {', or '.join(offers)}."
    return [f"Found {counts['found']} classes." + (advice if offers else "")]
