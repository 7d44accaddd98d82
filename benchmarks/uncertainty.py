"""Prediction sets, calibration, candidates and self-labelling, as Markdown.

pip install -e '.[benchmarks]'   # for the columns of MAPIE
python benchmarks/uncertainty.py FOLDER [--only sets,relaxation,candidates,few_gold,beside_votes]

Here the truth plays the person who fills in review.csv.
"""

from dataclasses import replace
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
from common import Run, parser_of, print_table
from sklearn.base import BaseEstimator, ClassifierMixin

from labelquorum.common.geometry import one_hot
from labelquorum.common.picking import typical_of_each
from labelquorum.data.evidence import Evidence
from labelquorum.data.votes import Votes
from labelquorum.evaluation.metrics import calibration_error, score
from labelquorum.review.rows import NAMING_ROWS
from labelquorum.stages import SHARED, Fit
from labelquorum.uncertainty.conformal import Calibration

DRAWS, GOLD, COVERAGE = 200, 200, 0.9
KINDS = ["hard", "threshold", "credal", "conformal"]


class Given(ClassifierMixin, BaseEstimator):
    """A model for MAPIE, whose input is its probabilities."""

    def fit(self, probabilities, _=None):
        self.classes_ = np.arange(probabilities.shape[1])
        return self

    def predict_proba(self, probabilities):
        return probabilities

    def predict(self, probabilities):
        return probabilities.argmax(1)


def mapie_size(probabilities, truth, gold, test):
    from mapie.classification import SplitConformalClassifier

    model = SplitConformalClassifier(Given().fit(probabilities), COVERAGE, "lac")
    model.conformalize(probabilities[gold], truth[gold])
    return model.predict_set(probabilities[test])[1].sum(1).clip(1).mean()


def with_named_clusters(run):
    """The typical rows of the review, filled in and given back as gold that trains."""
    if run.opinions.named:
        return run
    labels, count = (
        np.where(run.held_out, -1, run.verdict.probabilities.argmax(1)),
        len(set(run.truth)),
    )
    rows = np.concatenate(typical_of_each(run.features, labels, count, NAMING_ROWS))
    gold = np.full(len(labels), -1)
    gold[rows] = run.truth[rows]
    return Run(Fit(run.options, run.items, replace(run.opinions, gold=gold)), run.truth)


def sets(folder, seeds):
    """For the last kind, the gold is drawn from a third of the fitted items, scored as new."""
    for name, seed in product(("cora", "search_snippets", "wrench_trec"), range(seeds)):
        run, rng = with_named_clusters(Run.of(folder, name, seed)), np.random.default_rng(0)
        truth, ours, votes = run.truth, run.verdict.probabilities, run.quorum.votes
        vote = {"vote": one_hot(votes.majority(), votes.n_classes)}
        by_vote = replace(run.evidence, votes=Votes.from_columns(vote, len(truth), votes.n_classes))
        plain = {"alpha": 0.0, "floor": 0.0, "self_weight": 0.0}
        theirs = run.predicted(by_vote, **plain) if find_spec("mapie") else None
        new, fitted = (
            np.flatnonzero(run.held_out),
            np.flatnonzero(~run.held_out & (run.opinions.gold < 0)),
        )
        third = rng.permutation(fitted)[: len(fitted) // 3]
        marked = np.where(np.isin(np.arange(len(truth)), third), truth, -1)
        opinions, twin = replace(run.opinions, calibration=marked), ours.copy()
        kept = [*SHARED, "classifier", "unseen"]
        again = run.fit.variant(run.options, kept)
        again.results["opinions"] = opinions
        twin[np.sort(third)] = again["verdict"].as_new
        for kind, pool, seen, scored in [
            ("fitted, by fitted gold", fitted, ours, fitted),
            ("new, by held-out gold", new, ours, new),
            ("new, by fitted gold", third, twin, new),
        ]:
            for _ in range(DRAWS):
                gold = rng.choice(pool, GOLD, replace=False)
                test = np.setdiff1d(scored, gold)
                calibration, right = (
                    Calibration.of(seen[gold], truth[gold]),
                    ours.argmax(1) == truth,
                )
                found = calibration.sets(ours[test], COVERAGE, per_class=False)
                row = {
                    "coverage": found[np.arange(len(test)), truth[test]].mean(),
                    "size": found.sum(1).mean(),
                    "error before": calibration_error(ours[test].max(1), right[test]),
                    "error": calibration_error(
                        calibration.confidences(ours[test])[:, 0], right[test]
                    ),
                }
                if seen is ours and theirs is not None:
                    row["MAPIE"] = mapie_size(ours, truth, gold, test)
                    row["MAPIE on the vote"] = mapie_size(theirs, truth, gold, test)
                yield {"data": name, "items": kind} | row


def gold_only(run, gold):
    votes = Votes.from_columns({}, len(gold), run.truth.max() + 1)
    return Evidence(votes, np.where(run.held_out, -1, gold), ~run.held_out)


def accuracy(run, probabilities):
    scores = score(
        probabilities.argmax(1)[run.held_out], run.truth[run.held_out], run.opinions.named
    )
    return 100 * scores["macro_f1" if "sms" in run.options.data else "accuracy"]


def relaxation(folder, seeds):
    for name in ("digits", "cifar10", "search_snippets"):
        for run in (Run.of(folder, name, seed) for seed in range(seeds)):
            for loss in ("hard", "smoothing", "relaxation"):
                found = run.predicted(gold_only(run, run.truth), gold_loss=loss)
                held, right = run.held_out, found.argmax(1) == run.truth
                error = calibration_error(found.max(1)[held], right[held])
                yield {"data": name, "loss": loss, "accuracy": right[held].mean(), "error": error}


def candidates(folder, seeds):
    for name in ("lost", "msrcv2"):
        for run in (Run.of(folder, name, seed) for seed in range(seeds)):
            losses = ("optimistic", "averaged", "pessimistic")
            yield {"data": name} | {
                x: accuracy(run, run.predicted(candidate_loss=x)) for x in losses
            }


def few_gold(folder, seeds):
    for name in ("cifar10", "digits", "search_snippets"):
        for run in (Run.of(folder, name, seed) for seed in range(seeds)):
            fitted = pd.Series(run.truth)[~run.held_out]
            gold = fitted.groupby(fitted).sample(4, random_state=run.seed)
            evidence = gold_only(run, gold.reindex(range(len(run.truth)), fill_value=-1).to_numpy())
            yield {"data": name} | {
                kind: 100 - accuracy(run, run.predicted(evidence, unvoted_labelling=kind))
                for kind in ["none", *KINDS]
            }


def beside_votes(folder, seeds):
    for name in ("cora", "music_genre", "wrench_trec", "wrench_youtube", "wrench_sms"):
        for run in (Run.of(folder, name, seed) for seed in range(seeds)):
            row = {kind: accuracy(run, run.predicted(self_labelling=kind)) for kind in KINDS}
            for kind in ["threshold", "credal"] * ("wrench" in name):
                row[f"unvoted, {kind}"] = accuracy(run, run.predicted(unvoted_labelling=kind))
            yield {"data": name} | row


def main():
    args = parser_of(__doc__).parse_args()
    for table in (sets, relaxation, candidates, few_gold, beside_votes):
        if not args.only or table.__name__ in args.only:
            rows = pd.DataFrame(table(args.folder, args.seeds))
            means = rows.groupby(list(rows.select_dtypes("str")), sort=False).mean()
            print_table(means, "{:.3f}" if table in (sets, relaxation) else "{:.1f}")


if __name__ == "__main__":
    main()
