"""What IDNC and CCNC each add to the default, in points of the score, on rules and crowds.

python benchmarks/ablation.py FOLDER [--only wrench_trec] [--seeds 3]

A quarter of the items is held out. Without CCNC, the classifier learns every vote by cross-entropy.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from common import Run, parser_of, print_table, with_labels
from margins import points

SETS = ["wrench_trec", "wrench_semeval", "wrench_youtube", "wrench_sms", "rules_hausa"]
SETS += ["music_genre", "cifar10n", "crowd_mbic", "llm_fomc"]


def measure(run):
    held_out = np.random.default_rng(run.seed).random(len(run.truth)) < 0.25
    votes = run.opinions.votes.where(~held_out[run.opinions.votes.item])
    fit = with_labels(run, votes=votes, items=replace(run.items, held_out=held_out))

    def scores(**changes):
        variant = fit.variant(fit.parameters.model_copy(update=changes))
        labels = variant["verdict"].probabilities.argmax(1)
        return np.array([points(labels[rows], run.truth[rows]) for rows in (votes.voted, held_out)])

    whole = scores()
    gains = [
        whole - scores(**{step: replace(getattr(fit.parameters, step), enabled=False)})
        for step in ("idnc", "ccnc")
    ]
    return np.transpose([whole, *gains]).ravel()


def main():
    args = parser_of(__doc__, seeds=3).parse_args()
    columns = ["voted items", "IDNC adds", "CCNC adds", "held out", "IDNC adds ", "CCNC adds "]
    means = {
        name: np.mean(
            [measure(Run.with_true_classes(args.folder, name, s)) for s in range(args.seeds)], 0
        )
        for name in args.only or SETS
    }
    print_table(pd.DataFrame(means, columns).T.rename_axis("data"))


if __name__ == "__main__":
    main()
