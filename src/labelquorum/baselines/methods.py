"""The ways to train the classifier, by the parameter `method`."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from labelquorum.baselines import (
    bootstrapping,
    cal,
    co_teaching,
    cores,
    cvl,
    deep_cca,
    dmi,
    loss_correction,
    peer_loss,
    single,
)
from labelquorum.common.seeds import derive_seed, seeded
from labelquorum.correction.ccnc import Ccnc, CcncSettings
from labelquorum.correction.learner import Learner
from labelquorum.data.evidence import Evidence
from labelquorum.nn.classifier import Classifier

METHODS: dict[str, Callable[[torch.Tensor, Evidence, CcncSettings], Learner]] = {
    "quorum": Ccnc,
    "majority_vote": single.MajorityVote,
    "deep_cca": deep_cca.DeepCca,
    "cvl": cvl.Cvl,
    "cross_entropy": single.CrossEntropy,
    "bootstrapping": bootstrapping.Bootstrapping,
    "co_teaching": co_teaching.CoTeaching,
    "dmi": dmi.Dmi,
    "peer_loss": peer_loss.PeerLoss,
    "cores": cores.Cores,
    "cal": cal.Cal,
    "forward": loss_correction.Forward,
    "backward": loss_correction.Backward,
}
# What `compare` takes: the methods, the default without either step, and IDNC before a baseline.
COMPARED = [*METHODS, "quorum:no_idnc", "quorum:no_ccnc"]
COMPARABLE = [*COMPARED, *(f"{method}:idnc" for method in METHODS if method != "quorum")]


def train_classifier(
    features: np.ndarray,
    evidence: Evidence,
    settings: CcncSettings,
    seed: int = 0,
    device: str = "cpu",
    method: str = "quorum",
) -> tuple[Classifier, dict[str, float], pd.DataFrame]:
    """Return the classifier, each source's gamma and the training curves."""
    plain = not len(evidence.votes.item) or (method == "quorum" and not settings.enabled)
    with seeded(derive_seed(seed, "ccnc"), device):
        inputs = torch.from_numpy(features).to(device)
        learner = (Learner if plain else METHODS[method])(inputs, evidence, settings)
        classifier, curves = learner.fit("CCNC" if method == "quorum" else method)
    return classifier, learner.final_gamma(), curves
