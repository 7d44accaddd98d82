"""Trains the classifier through the noise that depends on the class, and labels every item."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node

from labelquorum.correction.ccnc import CcncSettings, train_classifier
from labelquorum.correction.verdict import Verdict, reach_verdict
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding, Featurizer
from labelquorum.model import Model
from labelquorum.pipelines import wired
from labelquorum.training import resolve_device


def train(
    embedding: Embedding,
    featurizer: Featurizer,
    corrected_votes: Votes,
    opinions: Opinions,
    method: str,
    ccnc: dict[str, Any],
    seed: int,
    device: str,
) -> tuple[Model, dict[str, Any], pd.DataFrame]:
    device = resolve_device(device)
    classifier, gamma, curves = train_classifier(
        embedding.features, corrected_votes, CcncSettings(**ccnc), opinions.gold, seed, device
    )
    training = {
        "method": method,
        "kernel": device.partition(":")[0],
        "gamma": dict(zip(corrected_votes.names, gamma.tolist(), strict=True)),
    }
    return Model(opinions.classes, featurizer, classifier, opinions.rules), training, curves


def label(model: Model, embedding: Embedding, quorum: Quorum, opinions: Opinions) -> Verdict:
    return reach_verdict(model.classifier.probabilities(embedding.features), quorum, opinions.gold)


INPUTS = wired(
    ["embedding", "featurizer", "corrected_votes", "opinions"], ["method", "ccnc", "seed", "device"]
)
NODES = [
    Node(train, INPUTS, ["model", "training", "ccnc_curves"], name="ccnc"),
    Node(label, ["model", "embedding", "quorum", "opinions"], "verdict", name="label"),
]
