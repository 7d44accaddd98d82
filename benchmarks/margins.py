"""The default beside the simple thing that a user could do instead, for each thing a user may have.

python benchmarks/margins.py FOLDER [--tasks votes,gold] [--only cora] [--seeds 1] [--csv FILE]

FOLDER/suite.csv lists the tasks of each data set. A score is the mean of accuracy and macro F1, and
a margin is our score less that of the best simple method on that set. The truth gives the gold.
Without a count (`auto`), the score is the mean of AMI and ARI.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # sets run side by side instead

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import simple
from common import Run, parser_of, print_table, with_labels
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from labelquorum.common.geometry import one_hot
from labelquorum.data.votes import Votes
from labelquorum.evaluation.metrics import score
from labelquorum.stages import Fit

BEHIND = 1.5  # points


def with_votes(run, rng, n_gold=0):
    votes = run.opinions.votes
    rows = rng.permutation(len(run.truth))[:n_gold]
    labels = simple.aggregations(votes)
    if n_gold:
        labels |= simple.votes_and_gold(run, rows)
    return with_labels(run, gold=rows), np.setdiff1d(votes.voted, rows), labels


def new_items(run, rng):
    held_out = rng.random(len(run.truth)) < 0.25
    votes = run.opinions.votes.where(~held_out[run.opinions.votes.item])
    labels = {
        f"logistic regression on {name}": simple.logistic(run, votes.voted, found[votes.voted])
        for name, found in simple.aggregations(votes).items()
    }
    fit = with_labels(run, votes=votes, items=replace(run.items, held_out=held_out))
    return fit, np.flatnonzero(held_out), labels


def one_column(run, rng, flipped):
    n_items, n_classes = len(run.truth), len(run.opinions.classes)
    shifts = rng.integers(1, n_classes, n_items) * (rng.random(n_items) < flipped)
    column = (run.truth + shifts) % n_classes
    votes = Votes.from_columns({"column": one_hot(column, n_classes)}, n_items, n_classes)
    return with_labels(run, votes=votes), np.arange(n_items), {"the column": column}


def with_gold(run, rng, named=False):
    order = rng.permutation(len(run.truth))
    one_of_each = order[np.unique(run.truth[order], return_index=True)[1]]
    rows = np.union1d(order[: max(200, 4 * len(one_of_each))], one_of_each)
    fit = with_labels(run, gold=rows, votes=False, named=named)
    return fit, np.setdiff1d(order, rows), simple.supervised(run, rows)


def with_names(run, _):
    fit = with_labels(run, votes=False, named=True)
    return fit, np.arange(len(run.truth)), {"nearest name": fit["embedding"].likeness.argmax(1)}


def with_count(run, _):
    return (
        with_labels(run, votes=False, clusters=True),
        np.arange(len(run.truth)),
        simple.clusters(run),
    )


def with_nothing(run, _):
    """The simple methods are told the count."""
    opinions = replace(run.opinions, classes=["cluster_0", "cluster_1"], named=False, is_open=True)
    return Fit(run.options, run.items, opinions), np.arange(len(run.truth)), simple.clusters(run)


TASKS = {
    "auto": with_nothing,
    "count": with_count,
    "names": with_names,
    "votes": with_votes,
    "new": new_items,
    "clean": lambda run, rng: one_column(run, rng, 0.0),
    "noisy": lambda run, rng: one_column(run, rng, 0.2),
    "gold": with_gold,
    "names+gold": lambda run, rng: with_gold(run, rng, named=True),
    "votes+gold": lambda run, rng: with_votes(run, rng, n_gold=100),
}


def points(labels, truth, named=True):
    scores = score(labels, truth, named)
    return 50 * (scores["accuracy"] + scores["macro_f1"])


def likeness(labels, truth):
    return 50 * (adjusted_mutual_info_score(truth, labels) + adjusted_rand_score(truth, labels))


def measure(job):
    folder, name, task, seed = job
    run = Run.with_true_classes(folder, name, seed)
    fit, rows, others = TASKS[task](run, np.random.default_rng(seed))
    ours, truth, named = (
        fit["verdict"].probabilities[rows],
        run.truth[rows],
        task not in ("count", "auto"),
    )
    judge = likeness if task == "auto" else partial(points, named=named)
    row = {"task": task, "data": name, "ours": judge(ours.argmax(1), truth)}
    if named:
        row["overconfidence"] = 100 * (ours.max(1).mean() - (ours.argmax(1) == truth).mean())
    return [
        row | {"simple method": method, "simple": judge(labels[rows], truth)}
        for method, labels in others.items()
    ]


def main():
    parser = parser_of(__doc__, seeds=1)
    parser.add_argument("--tasks", type=lambda names: names.split(","), default=[*TASKS])
    parser.add_argument("--csv", help="a file for the row of each task and data set")
    args = parser.parse_args()
    listed = pd.read_csv(args.folder / "suite.csv")
    jobs = [
        (args.folder, name, task, seed)
        for task in args.tasks
        for name, tasks in zip(listed.data, listed.tasks, strict=True)
        if task in tasks.split() and name in (args.only or [name])
        for seed in range(args.seeds)
    ]
    with ProcessPoolExecutor() as pool:
        rows = pd.DataFrame([row for part in pool.map(measure, jobs) for row in part])
    rows = rows.groupby(["task", "data", "simple method"], as_index=False, sort=False).mean()
    rows = rows.loc[rows.groupby(["task", "data"], sort=False)["simple"].idxmax()]
    rows["margin"] = rows["ours"] - rows["simple"]
    if args.csv:
        rows.round(1).to_csv(args.csv, index=False)
    summary = rows.groupby("task", sort=False).agg(
        sets=("margin", "size"),
        margin=("margin", "mean"),
        worst=("margin", "min"),
        behind=("margin", lambda margins: int((margins < -BEHIND).sum())),
        overconfidence=("overconfidence", lambda excess: excess.abs().mean()),
    )
    print_table(summary)


if __name__ == "__main__":
    main()
