"""A voice gives each item a score for each class, without having seen that item's label."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from torch.nn import functional as F

from labelquorum.common.geometry import root_mean_square, sample_rows
from labelquorum.common.seeds import seeded
from labelquorum.nn.classifier import Classifier
from labelquorum.nn.layers import mlp
from labelquorum.nn.training import Schedule, Step, train
from labelquorum.verdict.forest import Forest
from labelquorum.verdict.ridge import Ridge, SparseRidge
from labelquorum.verdict.views import Views

Scores = dict[str, np.ndarray]  # (N, C) by the name of the voice

# Learners shrink as the items grow, so that scoring them all stays quick.
RIDGE_WORK, RIDGE_EXAMPLES = 200_000_000, (300, 2000)  # items x examples; the least and the most
FOREST_WORK, FOREST_TREES = 4_000_000, (16, 100)  # items x trees; the least and the most
FOREST_EXAMPLES = 4000
STUDENT = Schedule(epochs=8, min_steps=200, batch_size=256, learning_rate=0.003)


@dataclass(frozen=True)
class Voices:
    """The voices that a model keeps for new items.

    Some voices exist only on fitted items, as they read an item's neighbours or a clustering. A
    network, the `student`, learns the scores of those from the features.
    """

    learners: dict[str, Ridge | SparseRidge | Forest] = field(default_factory=dict)
    student: Classifier | None = None
    taught: list[str] = field(default_factory=list)  # the voices behind the student's outputs

    def scores(self, views: Views) -> Scores:
        scores = {name: one.scores(views[one.view]) for name, one in self.learners.items()}
        if self.student:
            outputs = np.split(self.student.logits(views.features), len(self.taught), axis=1)
            scores |= dict(zip(self.taught, outputs, strict=True))
        return scores


@dataclass
class Training:
    """Gathers voices on a sample of the fitted items: their scores there, and their learners."""

    views: Views
    n_items: int  # that the voices will score in all
    seed: int
    scores: Scores = field(default_factory=dict)
    learners: dict[str, Ridge | SparseRidge | Forest] = field(default_factory=dict)

    def ridge(
        self, name: str, view: str, rows: np.ndarray, targets: np.ndarray, noise: float
    ) -> None:
        """Add ridge regression of the (n, C) `targets` of `rows`, if the items have that view."""
        matrix = self.views[view]
        if matrix is None:
            return
        limit = int(np.clip(RIDGE_WORK // self.n_items, *RIDGE_EXAMPLES))
        kept = sample_rows(len(rows), limit, self.seed)
        rows, targets = rows[kept], targets[kept]
        if isinstance(matrix, np.ndarray):
            self._add(name, rows, *Ridge.fit(view, matrix[rows], targets, noise))
        else:
            self._add(name, rows, *SparseRidge.fit(view, matrix, rows, targets, noise))

    def forest(
        self, name: str, rows: np.ndarray, targets: np.ndarray, leaf: int, extra: bool = False
    ) -> None:
        """Add a random forest, or `extra` randomised trees, if the items are rows of a table."""
        columns = self.views["columns"]
        if columns is None:
            return
        kept = sample_rows(len(rows), FOREST_EXAMPLES, self.seed)
        trees = (ExtraTreesClassifier if extra else RandomForestClassifier)(
            int(np.clip(FOREST_WORK // self.n_items, *FOREST_TREES)),
            max_features=0.7 if extra else 0.4,
            min_samples_leaf=leaf,
            bootstrap=True,
            random_state=self.seed,
            n_jobs=torch.get_num_threads(),
        )
        self._add(name, rows[kept], *Forest.fit(trees, columns[rows[kept]], targets[kept]))

    def _add(
        self, name: str, rows: np.ndarray, learner: Ridge | SparseRidge | Forest, unseen: np.ndarray
    ) -> None:
        self.learners[name] = learner
        self.scores[name] = learner.scores(self.views[learner.view])
        self.scores[name][rows] = unseen

    def voices(self, wanted: set[str]) -> Voices:
        """Return the `wanted` voices for storing, with a student for those that have no learner."""
        learners = {name: learner for name, learner in self.learners.items() if name in wanted}
        taught = [name for name in self.scores if name in wanted and name not in learners]
        if not taught:
            return Voices(learners)
        with seeded(self.seed):
            student = _teach(self.views.features, [centred(self.scores[name]) for name in taught])
        return Voices(learners, student, taught)


def centred(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean(1, keepdims=True)).astype(np.float32)


def spread(scores: np.ndarray) -> float:
    """Return the typical distance of a class's score from its item's mean score."""
    return root_mean_square(centred(scores))


def _teach(features: np.ndarray, scores: list[np.ndarray]) -> Classifier:
    """Return a network whose outputs are the `scores` side by side, fitted by least squares."""
    spreads = torch.tensor([spread(one) for one in scores])
    spreads = spreads.repeat_interleave(scores[0].shape[1])
    inputs, targets = torch.from_numpy(features), torch.from_numpy(np.hstack(scores)) / spreads
    network = mlp(features.shape[1], 256, targets.shape[1], dropout=0.1)

    def loss(step: Step) -> dict[str, torch.Tensor]:
        return {"loss": F.mse_loss(network(inputs[step.rows]), targets[step.rows])}

    train("voices for new items", network, loss, len(features), STUDENT)
    student, scale = Classifier.of(network), spreads.numpy()
    weight, bias = student.output_weight * scale[:, None], student.output_bias * scale
    return replace(student, output_weight=weight, output_bias=bias)
