"""Lets the sources that answer in class names vote on items that the fit has not seen."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from labelquorum.common.seeds import derive_seed
from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions
from labelquorum.data.voters import Checkpoint, Voters
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.encoders.pretrained import Pretrained
from labelquorum.errors import InputError, one_line
from labelquorum.sources import find_source, is_users_function
from labelquorum.sources.answers import as_column
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.hugging_face import ask_pretrained
from labelquorum.sources.llm.fit import Asked

log = logging.getLogger(__name__)


def with_voters(
    quorum: Quorum,
    asked: Asked,
    sources: list[str],
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    seed: int,
    device: str,
) -> Quorum:
    """Add to a fit's quorum who can vote on new items, and their votes on all items.

    The items that stand for new ones, as they are held out or calibrate, are shown as a batch.
    """
    named = sorted({*sources} & {*quorum.votes.names} - {*quorum.inferred, *asked.questions})
    models = {name: Pretrained.find(name[3:], "hf") for name in named if name.startswith("hf:")}
    voters = Voters(
        {name: Checkpoint(model.name, model.revision) for name, model in models.items()},
        list(filter(is_users_function, named)),
        asked.questions,
        opinions.descriptions,
        embedding.n_own,
    )
    if not voters.names:
        return quorum
    is_new = items.held_out | (opinions.calibration >= 0)
    if opinions.calibration_candidates:
        is_new[opinions.calibration_candidates.item] = True
    has_whole_graph = items.edges is not None and is_new.any()
    rows = np.flatnonzero(is_new | has_whole_graph)
    seen = items if has_whole_graph else items.take(rows)
    features, functions = embedding.features[rows], voters.functions
    votes = new_votes(voters, opinions.classes, seen, features, functions, seed, device)
    fitted = quorum.votes.from_sources(votes.names)
    fitted = fitted.where(~np.isin(fitted.item, rows))
    as_new = Votes.build(
        votes.names,
        len(items),
        np.r_[rows[votes.item], fitted.item],
        np.r_[votes.source, fitted.source],
        np.r_[votes.probabilities, fitted.probabilities],
    )
    return replace(quorum, voters=voters, as_new=as_new.join(asked.votes))


def new_votes(
    voters: Voters,
    classes: list[str],
    items: Items,
    features: np.ndarray,
    functions: Collection[str] = (),
    seed: int = 0,
    device: str = "cpu",
) -> Votes:
    """Return the votes of the Hugging Face models, and of those `functions` that the user named."""
    sources: dict[str, Callable[[Corpus], Any]] = {
        name: partial(ask_pretrained, Pretrained(model.name, model.revision, own_recipe=True))
        for name, model in voters.checkpoints.items()
    }
    sources |= {name: find_source(name).vote for name in voters.functions if name in functions}
    corpus = Corpus(
        features[:, : voters.n_features],
        classes,
        derive_seed(seed, "sources"),
        device,
        descriptions=voters.descriptions,
        texts=items.texts,
        images=items.images,
        edges=items.edges,
    )
    columns = {name: _column(name, vote, corpus) for name, vote in sources.items()}
    return Votes.from_columns(columns, len(items), len(classes))


def _column(name: str, vote: Callable[[Corpus], Any], corpus: Corpus) -> np.ndarray:
    """Return (N, C) votes. A label that is no class abstains, and so does a function that fails."""
    silence = np.zeros((len(corpus), corpus.n_classes), np.float32)
    if not len(corpus):
        return silence
    try:
        column, is_named = as_column(name, corpus.once(vote, name), corpus, True, "abstain")
    except InputError, MemoryError:
        raise
    except Exception as error:
        log.warning("Source %s fails on new items, and is silent: %s", name, one_line(error))
        return silence
    return column if is_named else silence
