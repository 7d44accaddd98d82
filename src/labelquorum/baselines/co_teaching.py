"""Co-teaching (Han et al., 2018), written from knowledge of the method.

It wants the noise rate, which here is the source's estimated one.
"""

from torch import Tensor
from torch.nn import functional as F

from labelquorum.baselines.single import CrossEntropy
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.data.evidence import Evidence
from labelquorum.nn.training import Step


def smallest(losses: Tensor, share: float) -> Tensor:
    """Return the rows of the smallest `share` of the losses."""
    return losses.topk(max(1, round(share * len(losses))), largest=False).indices


class CoTeaching(CrossEntropy):
    """Two networks. Each learns from the items that the other finds easy."""

    def __init__(self, features: Tensor, evidence: Evidence, settings: CcncSettings) -> None:
        super().__init__(features, evidence, settings)
        self.trained.append(self.new_network())

    def from_labels(self, features: Tensor, labels: Tensor, step: Step) -> Tensor:
        kept = 1 - self.noise * self.ramp(step)
        ours, theirs = (
            F.cross_entropy(net(features), labels, reduction="none") for net in self.trained
        )
        return ours[smallest(theirs, kept)].mean() + theirs[smallest(ours, kept)].mean()
