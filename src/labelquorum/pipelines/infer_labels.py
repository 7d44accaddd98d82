"""Collects every source's votes, in one set of classes."""

import pandas as pd
from kedro.pipeline import Node

from labelquorum.data.items import Attributes
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Quorum
from labelquorum.encoders.featurizer import Embedding
from labelquorum.pipelines import wired
from labelquorum.sources import infer
from labelquorum.training import resolve_device


def infer_labels(
    items: pd.DataFrame,
    attributes: Attributes,
    embedding: Embedding,
    opinions: Opinions,
    sources: list[str],
    unknown_votes: str,
    seed: int,
    device: str,
) -> Quorum:
    whole = attributes.with_table(items)
    return infer.infer_labels(
        whole, embedding, opinions, sources, unknown_votes, seed, resolve_device(device)
    )


INPUTS = wired(
    ["items", "attributes", "embedding", "opinions"], ["sources", "unknown_votes", "seed", "device"]
)
NODES = [Node(infer_labels, INPUTS, "quorum", name="infer_labels")]
