"""The score as random gold labels are added, on the items that never get one.

python benchmarks/gold_curve.py FOLDER [--only cora,llm_fomc] [--seeds 5]

A set starts from its votes, or else from its class count. Without gold, clusters are matched to the
truth one to one, which flatters them.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # seeds run side by side instead

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from common import Run, parser_of, print_table, with_labels
from margins import points

STEPS = (0, 25, 100, 400, 1600)
SETS = ["llm_fomc", "llm_babe", "wrench_trec", "wrench_youtube", "cifar10n", "cora", "segment"]


def measure(job):
    run = Run.with_true_classes(*job)
    order, has_votes = np.random.default_rng(run.seed).permutation(len(run.truth)), run.has_votes
    steps = [count for count in STEPS if count < 0.8 * len(order)]
    rows, row = order[steps[-1] :], {"data": job[1]}
    for count in steps:
        named = has_votes or count > 0
        fit = with_labels(run, gold=order[:count], clusters=not has_votes)
        row[count] = points(fit["verdict"].probabilities[rows].argmax(1), run.truth[rows], named)
    return row


def main():
    args = parser_of(__doc__).parse_args()
    with ProcessPoolExecutor() as pool:
        rows = pool.map(measure, product([args.folder], args.only or SETS, range(args.seeds)))
        print_table(pd.DataFrame(rows).groupby("data", sort=False).mean()[[*STEPS]])


if __name__ == "__main__":
    main()
