"""Cross-fits the classifier, so that it scores each item without having seen that item's labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from labelquorum.correction.ccnc import CcncSettings
from labelquorum.correction.idnc import difficulty
from labelquorum.data.evidence import Evidence
from labelquorum.data.votes import Votes
from labelquorum.nn.classifier import Classifier

TOTAL_STEPS = 1.5  # of all folds together, against those of a single network

Trained = tuple[Classifier, dict[str, float], pd.DataFrame]  # with its gamma and its curves


@dataclass(frozen=True)
class Unseen:
    logits: np.ndarray  # (N, C) from networks that did not train on the item


def cross_fit(
    train: Callable[[Evidence, CcncSettings, int], Trained],
    features: np.ndarray,
    evidence: Evidence,
    settings: CcncSettings,
    seed: int,
) -> tuple[Trained, Unseen]:
    """Train a small network without each fold. Their mean is the classifier for new items."""
    tally = evidence.tally()
    labelled = np.random.default_rng(seed).permutation(np.flatnonzero(tally.any(1)))
    by_class = labelled[np.argsort(tally[labelled].argmax(1), kind="stable")]
    if len(labelled) < 2:
        trained = train(evidence, settings, seed)
        return trained, Unseen(trained[0].logits(features))
    folds = [by_class[k :: settings.folds] for k in range(min(settings.folds, len(labelled)))]
    smaller = _of_one_fold(settings, evidence.votes)
    runs = [train(evidence.without(fold), smaller, seed + k) for k, fold in enumerate(folds)]
    networks, gammas, curves = zip(*runs, strict=True)

    classifier, logits = Classifier.mean(networks), np.empty_like(tally)
    unlabelled = np.flatnonzero(~tally.any(1))
    for network, rows in zip([classifier, *networks], [unlabelled, *folds], strict=True):
        for block in np.array_split(np.sort(rows), len(rows) // 8192 + 1):
            logits[block] = network.logits(features[block])
    gamma = pd.DataFrame(gammas).mean().to_dict()
    return (classifier, gamma, curves[0]), Unseen(logits)


def _of_one_fold(settings: CcncSettings, votes: Votes) -> CcncSettings:
    """Return settings with half the width and fewer steps, at twice the learning rate."""
    share = TOTAL_STEPS / settings.folds
    longer = share * min(2, difficulty(votes))
    return replace(
        settings,
        epochs=share * settings.epochs,
        min_steps=max(1, round(longer * settings.min_steps)),
        max_steps=max(1, round(share * settings.max_steps)),
        hidden=max(1, settings.hidden // 2),
        learning_rate=2 * settings.learning_rate,
    )
