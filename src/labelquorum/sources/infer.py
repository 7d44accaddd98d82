"""Runs the inferred sources, and puts their votes beside the user's own."""

import logging
from functools import partial

import numpy as np
from scipy.stats import entropy

from labelquorum.common.geometry import kappa, one_hot, sample_rows, shares
from labelquorum.common.seeds import derive_seed
from labelquorum.data.items import Items, picked
from labelquorum.data.opinions import Opinions, is_unnamed
from labelquorum.data.other import place_of_other
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.errors import InputError, examples
from labelquorum.sources.align import align, merged_by_gold
from labelquorum.sources.answers import Answers
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.other import among, in_all_classes, inferred_classes
from labelquorum.sources.plan import choose_sources

log = logging.getLogger(__name__)

MAX_ITEMS = 30_000  # that sources vote on; the classifier carries their votes to the rest
# The weight of words beside the encoder. One shared word would make short texts neighbours. Of long
# texts, the encoder reads only the start.
LEAST_WORDS_WEIGHT, LONG_TEXT = 0.4, 70  # distinct words, from which they weigh in full
GOLD_VOTES = 10  # what a gold label counts in naming clusters
AGREES = 0.5  # Cohen's kappa under which a default clustering has found other groups than the names
EVENED_OUT = 1.15  # times the effective number of classes that the names show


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
    rows = rows_to_vote_on(items, opinions, seed)
    corpus = make_corpus(items, embedding, opinions, rows, seed, device)
    outside = Answers(corpus, opinions.named, unknown_votes)  # which may vote for `other` too
    for name in (name for name in chosen if not chosen[name].clusters and name != "names"):
        outside.ask(name, chosen[name])
    kept = inferred_classes(opinions)
    answers = among(outside, kept)
    corpus = answers.corpus
    if items.edges is None and any(source.clusters for source in chosen.values()):
        distinct = len({row.tobytes() for row in corpus.features})
        if distinct < corpus.n_classes:
            raise InputError(
                f"there are more classes ({corpus.n_classes}) than distinct items ({distinct})"
            )

    if "names" in chosen:
        answers.ask("names", chosen["names"])
    # The gold has no part in the clustering, so that it can judge the result.
    anchor = sum(answers.named.values(), _own_evidence(opinions)[rows][:, kept])
    gold = one_hot(opinions.gold[rows], len(opinions.classes))[:, kept]
    named_by_gold = not anchor.any(0).all() and bool(gold.any())
    if anchor.any(0).all():
        corpus.hint = shares(anchor) ** 2
    corpus.has_gold = bool(gold.any(0).all())
    for name in (name for name in chosen if chosen[name].clusters):
        answers.ask(name, chosen[name])
    aligned = _aligned(answers, anchor + GOLD_VOTES * gold if named_by_gold else anchor)
    if named_by_gold:
        aligned = merged_by_gold(aligned, gold)
    dropped = answers.dropped
    if "names" in answers.named and "default" in sources:
        for name in sorted(set(aligned) - set(sources)):
            if _departs_from_names(aligned[name].argmax(1), anchor.argmax(1)):
                dropped[name] = "its clusters are not these classes"

    columns = in_all_classes(answers.named | aligned, kept, len(opinions.classes)) | outside.named
    votes = Votes.from_columns(columns, len(rows), len(opinions.classes))
    votes = Votes(votes.names, len(items), rows[votes.item], votes.source, votes.probabilities)
    votes = opinions.votes.join(votes.where(~items.held_out[votes.item]))
    for name, why in dropped.items():
        log.warning("Source %s is dropped: %s", name, why)
    inferred = sorted({*aligned, *{"names"} & set(answers.named)})
    quorum = Quorum(
        votes, inferred, dropped, named_by_gold and bool(aligned), other=place_of_other(opinions)
    )
    if chosen and not len(quorum.trusted.item) and not opinions.candidates:
        raise answers.failure("no source votes on any fitted item")
    return quorum


def _departs_from_names(clusters: np.ndarray, by_names: np.ndarray) -> bool:
    """Tell whether clusters that grew from the names found other groups, or split a large class."""
    after, before = (np.exp(entropy(np.bincount(labels))) for labels in (clusters, by_names))
    return kappa(clusters, by_names) < AGREES or after > EVENED_OUT * before


def rows_to_vote_on(items: Items, opinions: Opinions, seed: int) -> np.ndarray:
    """Return a sample that has gold and voted items in it, as only they can name its clusters."""
    if items.edges is not None:
        return items.visible
    labelled = [np.flatnonzero(opinions.gold >= 0), opinions.votes.voted]
    labelled += [opinions.candidates.item] if opinions.candidates else []
    samples = [rows[sample_rows(len(rows), MAX_ITEMS // 10, seed)] for rows in labelled]
    samples.append(items.visible[sample_rows(len(items.visible), MAX_ITEMS, seed)])
    return np.unique(np.concatenate(samples))


def _own_evidence(opinions: Opinions) -> np.ndarray:
    """Return the (N, C) tally of the user's own votes and candidates."""
    tally = opinions.votes.tally()
    if opinions.candidates:
        tally[opinions.candidates.item] += opinions.candidates.labels().centre().numpy()
    return tally


def _aligned(answers: Answers, anchor: np.ndarray) -> dict[str, np.ndarray]:
    if not answers.clusterings:
        return {}
    untied = [answers.corpus.classes[k] for k in np.flatnonzero(anchor.sum(0) == 0)]
    names = [name for name in untied if not is_unnamed(name)]
    if len(untied) > 1 and names:
        raise answers.failure(f"no vote or gold tells which cluster is {examples(names)}")
    return align(answers.clusterings, anchor.shape[1], anchor if anchor.any() else None)


def make_corpus(
    items: Items, embedding: Embedding, opinions: Opinions, rows: np.ndarray, seed: int, device: str
) -> Corpus:
    pick = partial(picked, rows=rows)
    features = embedding.features[rows, : embedding.n_own]
    if embedding.words is not None:
        length = np.median(np.diff(embedding.words.indptr)[rows])
        features[:, embedding.word_columns] *= np.clip(length / LONG_TEXT, LEAST_WORDS_WEIGHT, 1)
    return Corpus(
        features=features,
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
