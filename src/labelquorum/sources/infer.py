"""Runs the inferred sources, and puts their votes beside the user's own."""

import logging
from functools import partial

import numpy as np

from labelquorum.common.geometry import one_hot, sample_rows, shares
from labelquorum.common.seeds import derive_seed
from labelquorum.data.items import Items, picked
from labelquorum.data.opinions import Opinions, is_unnamed
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.errors import InputError, examples
from labelquorum.sources.align import align
from labelquorum.sources.answers import Answers
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.plan import choose_sources
from labelquorum.sources.redundancy import find_copies

log = logging.getLogger(__name__)

MAX_ITEMS = 30_000  # that sources vote on; the classifier carries their votes to the rest
GOLD_VOTES = 10  # what a gold label counts in naming clusters
# Cohen's kappas under which a default source has found something else than the user's classes.
# Gold gets a low one, as it often holds the hardest items.
AGREES, AGREES_WITH_GOLD = 0.5, 0.2


def collect_votes(
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    sources: list[str],
    unknown_votes: str = "error",
    seed: int = 0,
    device: str = "cpu",
) -> Quorum:
    chosen = choose_sources(sources, items, opinions)
    rows = _rows_to_vote_on(items, opinions, seed)
    corpus = _corpus(items, embedding, opinions, rows, seed, device)
    if items.edges is None and any(source.clusters for source in chosen.values()):
        distinct = len({row.tobytes() for row in corpus.features})
        if distinct < corpus.n_classes:
            raise InputError(
                f"there are more classes ({corpus.n_classes}) than distinct items ({distinct})"
            )
    answers = Answers(corpus, opinions.named, unknown_votes)

    for name in (name for name in chosen if not chosen[name].clusters):
        answers.ask(name, chosen[name])
    anchor = _anchor(answers, opinions, rows, keep_names="names" in sources)
    if anchor.any(0).all():
        corpus.hint = shares(anchor) ** 2
    for name in (name for name in chosen if chosen[name].clusters):
        answers.ask(name, chosen[name])
    aligned, dropped = _aligned(answers, anchor), answers.dropped
    if answers.named and "default" in sources:
        for name in sorted(set(aligned) - set(sources)):
            if _kappa(aligned[name], anchor) < AGREES:
                del aligned[name]
                dropped[name] = "its clusters are not these classes"

    votes = Votes.from_columns(answers.named | aligned, len(rows), corpus.n_classes)
    votes = Votes(votes.names, len(items), rows[votes.item], votes.source, votes.probabilities)
    votes = opinions.votes.join(votes.where(~items.held_out[votes.item]))
    for copy, original in find_copies(votes.without(dropped)).items():
        dropped[copy] = f"adds nothing to {original}"
    for name, why in dropped.items():
        log.warning("Source %s is dropped: %s", name, why)
    quorum = Quorum(votes, sorted({*aligned, *{"names"} & set(answers.named)}), dropped)
    if chosen and not len(quorum.trusted.item) and not opinions.candidates:
        raise answers.failure("no source votes on any fitted item")
    return quorum


def _rows_to_vote_on(items: Items, opinions: Opinions, seed: int) -> np.ndarray:
    """A sample that has gold and voted items in it, as only they can name its clusters."""
    if items.edges is not None:
        return items.visible
    labelled = [np.flatnonzero(opinions.gold >= 0), opinions.votes.voted]
    labelled += [opinions.candidates.item] if opinions.candidates else []
    samples = [rows[sample_rows(len(rows), MAX_ITEMS // 10, seed)] for rows in labelled]
    samples.append(items.visible[sample_rows(len(items.visible), MAX_ITEMS, seed)])
    return np.unique(np.concatenate(samples))


def _anchor(answers: Answers, opinions: Opinions, rows: np.ndarray, keep_names: bool) -> np.ndarray:
    """(N, C) all the evidence that is in the user's own classes.

    `names` is computed from the features, so the classifier agrees with it, right or wrong, and
    gamma cannot judge it. It is judged here: by the gold, or else by the user's other sources.
    """
    gold, names = one_hot(opinions.gold[rows], len(opinions.classes)), answers.named.get("names")
    columns = (column for name, column in answers.named.items() if name != "names")
    tally = opinions.votes.tally()
    if opinions.candidates:
        tally[opinions.candidates.item] += opinions.candidates.labels().centre().numpy()
    others = sum(columns, tally[rows] + GOLD_VOTES * gold)
    if names is None:
        return others
    judge, least = (gold, AGREES_WITH_GOLD) if gold.any(0).all() else (others, AGREES)
    if keep_names or not judge.any(0).all() or _kappa(names, judge) >= least:
        return others + names
    del answers.named["names"]
    answers.dropped["names"] = "the gold or the other sources contradict it"
    return others


def _aligned(answers: Answers, anchor: np.ndarray) -> dict[str, np.ndarray]:
    if not answers.clusterings:
        return {}
    untied = [answers.corpus.classes[k] for k in np.flatnonzero(anchor.sum(0) == 0)]
    if len(untied) > 1 and (names := [name for name in untied if not is_unnamed(name)]):
        raise answers.failure(f"no vote or gold tells which cluster is {examples(names)}")
    return align(answers.clusterings, anchor.shape[1], anchor if anchor.any() else None)


def _corpus(
    items: Items, embedding: Embedding, opinions: Opinions, rows: np.ndarray, seed: int, device: str
) -> Corpus:
    pick = partial(picked, rows=rows)
    return Corpus(
        features=embedding.features[rows, : embedding.n_own],
        classes=opinions.classes,
        seed=derive_seed(seed, "sources"),
        device=device,
        descriptions=opinions.descriptions,
        texts=pick(items.texts),
        images=pick(items.images),
        words=pick(embedding.words),
        edges=items.edges,
        distorted=pick(embedding.distorted),
        likeness=pick(embedding.likeness),
    )


def _kappa(votes: np.ndarray, anchor: np.ndarray) -> float:
    first, second = (
        one_hot(rows[anchor.any(1)].argmax(1), anchor.shape[1]) for rows in (votes, anchor)
    )
    chance = first.mean(0) @ second.mean(0)
    return float(((first * second).sum(1).mean() - chance) / max(1 - chance, 1e-9))
