"""What bad extra sources cost: the change in held-out accuracy, in points, as Markdown.

python benchmarks/robustness.py FOLDER [--only cora,digits] [--seeds 3]

The truth is used to choose the worst source, so that the test is as hard as it can be.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from common import COUNTS, Run, parser_of, print_table

from labelquorum.common.geometry import one_hot
from labelquorum.data.votes import Votes
from labelquorum.evaluation.metrics import score, score_sources

CASES = {"5 copies, 10% noise": (5, 0.1), "5 copies, 30% noise": (5, 0.3), "2 random": (2, 1.0)}


def changes(run):
    rng, quorum, truth = np.random.default_rng([run.seed, 1]), run.quorum, run.truth
    votes, held_out = quorum.votes, run.held_out
    scores = score_sources(votes, truth, named=False)
    cast = votes.source == votes.names.index(min(scores, key=lambda name: scores[name]["accuracy"]))
    worst = np.full(len(truth), -1)
    worst[votes.item[cast]] = votes.labels[cast]

    def accuracy(copies, noise):
        columns = {}
        for k in range(copies):
            guesses = (rng.random(len(worst)) < noise) & (worst >= 0)
            labels = np.where(guesses, rng.integers(votes.n_classes, size=len(worst)), worst)
            columns[f"extra {k}"] = one_hot(labels, votes.n_classes)
        joined = votes.join(Votes.from_columns(columns, len(truth), votes.n_classes))
        extra = [*quorum.inferred, *columns]
        fit = run.fit.variant(run.options, quorum=replace(quorum, votes=joined, inferred=extra))
        labels = fit["verdict"].probabilities[held_out].argmax(1)
        return 100 * score(labels, truth[held_out], named=False)["accuracy"]

    return np.array([accuracy(*case) for case in CASES.values()]) - accuracy(0, 0)


def main():
    args = parser_of(__doc__, seeds=3).parse_args()
    means = {
        name: np.mean([changes(Run.of(args.folder, name, seed)) for seed in range(args.seeds)], 0)
        for name in args.only or COUNTS
    }
    print_table(pd.DataFrame(means, list(CASES)).T.rename_axis("data"), "{:+.1f}")


if __name__ == "__main__":
    main()
