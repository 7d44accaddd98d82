"""Fits the label model, and gives every fitted item its probabilities.

Each opinion is a voice with an out-of-sample score for each item. The voices that learnt from votes
are weighed by the likelihood of the votes, and then all of them by the likelihood of the gold.
"""

from dataclasses import replace

import numpy as np

from labelquorum.common.geometry import shares
from labelquorum.data.votes import Votes
from labelquorum.verdict.catch_all import weigh_catch_all
from labelquorum.verdict.confusions import bounded, fit_confusions
from labelquorum.verdict.gold import fit_to_gold
from labelquorum.verdict.label_model import CLASSIFIER, PRIOR, LabelModel
from labelquorum.verdict.other import OtherClass
from labelquorum.verdict.prior import fit_prior, tempered
from labelquorum.verdict.sample import Sample
from labelquorum.verdict.views import Views
from labelquorum.verdict.voices import Voices, spread

BLOCK_CELLS = 2**23  # of features or scores, in a block of the items beyond the sample


class LabelFit:
    """One fit of the label model. Items beyond the sample are scored as new ones are.

    `views` and the `classifier`'s (N, C) out-of-sample logits are those of all items.
    """

    def __init__(self, views: Views, classifier: np.ndarray, sample: Sample) -> None:
        self.views, self.classifier, self.sample = views, classifier, sample
        prior, self.prior_scores, evidence = fit_prior(sample)
        self.prior = np.zeros_like(classifier)
        self.prior[sample.rows] = prior.join(self.prior_scores)
        for rows in self._blocks_beyond_sample(np.flatnonzero(~views.items.held_out)):
            self.prior[rows] = prior.logits(views.take(rows), classifier[rows])
        votes = sample.quorum.trusted
        if len(votes.item) > len(sample.votes.item):  # a large crowd needs more than the sample
            evidence = fit_confusions(votes, self.prior[..., None], np.ones(1)).evidence

        scores = {PRIOR: self.prior[sample.rows], CLASSIFIER: bounded(sample.classifier)}
        evidence = weigh_catch_all(evidence, scores[PRIOR], sample.votes)
        voted, unvoted = tempered(scores[PRIOR], sample.votes, evidence)
        no_class = np.zeros(votes.n_classes, bool)
        of_votes = LabelModel(prior, Voices(), votes.names, voted, unvoted, no_class)
        self.model, self.scores = fit_to_gold(of_votes, scores, sample)
        if sample.quorum.other is not None:
            other = OtherClass.fit(
                sample.quorum.other, sample, self.model.join(self.scores, sample.votes)
            )
            self.model = replace(self.model, other=other)

    def _blocks_beyond_sample(self, rows: np.ndarray) -> list[np.ndarray]:
        rest = np.setdiff1d(rows, self.sample.rows, assume_unique=True)
        size = BLOCK_CELLS // max(self.views.features.shape[1], self.classifier.shape[1], 256)
        return [rest[first : first + size] for first in range(0, len(rest), size)]

    def probabilities(self, votes: Votes, rows: np.ndarray, /) -> np.ndarray:
        """Return the out-of-sample probabilities of fitted `rows`, given `votes` on all items."""
        found, sampled = np.zeros_like(self.classifier), self.sample.rows
        found[sampled] = self.model.settle(self.sample.views, self.scores, votes.of_items(sampled))
        for block in self._blocks_beyond_sample(rows):
            inputs = self.views.take(block), self.classifier[block], votes.of_items(block)
            found[block] = self.model.probabilities(*inputs, self.prior[block])
        return found[rows]

    def weights(self) -> dict[str, float]:
        """Return each voice's weight, as the typical log-odds that it adds to an item it scores."""
        model, votes = self.model, self.sample.votes
        used = model.voted if len(votes.item) else model.unvoted
        found = {name: used.voices.get(name, 0) * spread(one) for name, one in self.scores.items()}
        parts = [model.prior.weights.get(k, 0) * spread(v) for k, v in self.prior_scores.items()]
        for name, part in zip(
            self.prior_scores, found.pop(PRIOR) * shares(np.array(parts)), strict=True
        ):
            found[name] = found.get(name, 0) + part
        if len(used.evidence):
            cast = shares(votes.marks.sum(0).reshape(votes.n_sources, -1))
            typical = (cast * used.evidence.std(2)).sum(1)
            found |= {f"source {k}": v for k, v in zip(votes.names, typical, strict=True)}
        return {name: round(float(weight), 4) for name, weight in found.items()}
