"""The second half of the label model's fit weighs all voices by the likelihood of the gold."""

import logging
from dataclasses import replace

import numpy as np

from labelquorum.common.geometry import one_hot
from labelquorum.verdict.label_model import PRIOR, LabelModel, abstaining
from labelquorum.verdict.sample import Sample
from labelquorum.verdict.selection import (
    Examples,
    corroboration,
    only_corrects,
    sought_classes,
    stand_ins,
)
from labelquorum.verdict.spreading import neighbour_voices, renamed_by_gold, ridge_scores, soft_logs
from labelquorum.verdict.voices import Scores, Training, spread
from labelquorum.verdict.weights import fit_weights

log = logging.getLogger(__name__)

NOISE = 0.15  # the ridge penalty for learning from gold
GOLD_ALONE = 2.0  # with no votes, the log-odds that the voices share before they are weighed


def gold_voices(sample: Sample, rows: np.ndarray, targets: np.ndarray) -> Training:
    """Return the voices that gold adds, given the one-hot `targets` of `rows`."""
    training, views = sample.training(), sample.views
    for view in ("features", "embedding", "words", "characters"):
        training.ridge(view, view, rows, targets, NOISE)
    training.forest("forest", rows, targets, leaf=1)
    training.forest("extra trees", rows, targets, leaf=1, extra=True)
    is_text = views.featurizer.words is not None and views.featurizer.kind != "graph"
    training.scores |= neighbour_voices(
        views["embedding" if is_text else "features"], rows, targets
    )

    clusterings = [one for name, one in sample.inferred.items() if name != "names"]
    if clusterings:
        consensus = np.mean(clusterings, axis=0)
        training.scores["clusters"] = renamed_by_gold(soft_logs(consensus), rows, targets)
        training.scores["gold in clusters"] = ridge_scores(consensus, rows, targets)
    if "names" in sample.inferred and sample.likeness is not None:
        training.scores["class names"] = sample.likeness
        training.scores["class names, centred"] = sample.likeness - sample.likeness.mean(0)
        training.scores["class names, spread"] = soft_logs(sample.inferred["names"])
    return training


def fit_to_gold(model: LabelModel, scores: Scores, sample: Sample) -> tuple[LabelModel, Scores]:
    """Add the gold's voices to a `model` of the votes and to its `scores`, and weigh them all."""
    gold, votes, rows = sample.gold, sample.votes, np.flatnonzero(sample.gold >= 0)
    if not len(rows):
        return model, scores
    belief, own_sources = model.join(scores, votes), ~np.isin(votes.names, sample.quorum.inferred)
    has_own_votes = bool(votes.counts[own_sources].any())
    if has_own_votes and not sample.is_asked_for and only_corrects(gold, votes, belief):
        log.warning(
            "The gold contradicts the votes more often than chance would, so it is taken for "
            "corrections and does not weigh the sources. Gold on random rows would."
        )
        return model, scores
    targets = one_hot(gold[rows], votes.n_classes)
    sizes = targets.sum(0)
    without_gold = (sizes == 0) & votes.tally().any(0)
    training = gold_voices(sample, rows, targets)
    learnt = abstaining(training.scores, without_gold)

    voted, unvoted, judged, votes_score = model.voted, model.unvoted, scores | learnt, None
    if not len(votes.item):
        equals = {PRIOR: scores[PRIOR]} | learnt
        start = {name: GOLD_ALONE / len(equals) / spread(one) for name, one in equals.items()}
        voted = unvoted = replace(unvoted, voices=start)
    elif sample.quorum.named_by_gold:  # so the votes, and all that learnt from them, have seen it
        judged |= {name: renamed_by_gold(one, rows, targets) for name, one in scores.items()}
        votes_score = renamed_by_gold(votes.evidence(voted.evidence), rows, targets)

    is_targeted = has_own_votes or np.count_nonzero(sizes) == 1
    possible = sought_classes(gold, belief) if is_targeted else np.ones(len(sizes), bool)
    examples = Examples.of_gold(rows, targets, possible)
    if len(votes.item):
        # The features always bear out a source that was inferred from them.
        borne_out = corroboration(gold, votes, scores[PRIOR]) if has_own_votes else 0
        examples = examples.join(stand_ins(gold, votes, belief, borne_out))
    with_votes = examples.where(np.isin(examples.rows, votes.voted))
    voted = fit_weights(judged, voted, votes, with_votes, own_sources, votes_score)
    unvoted = fit_weights(judged, unvoted, votes, examples, own_sources)
    voices = training.voices({*voted.voices, *unvoted.voices})
    return LabelModel(
        model.prior, voices, votes.names, voted, unvoted, without_gold
    ), scores | learnt
