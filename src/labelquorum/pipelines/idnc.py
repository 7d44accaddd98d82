"""Corrects the noise that depends on the item."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node

from labelquorum.correction.idnc import IdncSettings, correct_instance_noise
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.pipelines import wired
from labelquorum.training import resolve_device


def correct(
    embedding: Embedding, quorum: Quorum, idnc: dict[str, Any], seed: int, device: str
) -> tuple[Votes, pd.DataFrame]:
    settings = IdncSettings(**idnc)
    return correct_instance_noise(
        embedding.features, quorum.trusted, settings, seed, resolve_device(device)
    )


INPUTS = wired(["embedding", "quorum"], ["idnc", "seed", "device"])
NODES = [Node(correct, INPUTS, ["corrected_votes", "idnc_curves"], name="idnc")]
