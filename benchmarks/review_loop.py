"""Rounds of review with the truth as the reviewer, and what their guarantees are worth.

python benchmarks/review_loop.py FOLDER [--tasks worth,tickets,decisions] [--only cora] [--seeds 1]

tickets    The accuracy after each of three rounds of 100 labels that train.
worth      The same rounds on each set of the task `gold`, from its class count alone, and how many
           random labels logistic regression needs to match the last. Both are scored on the items
           that neither was told. Also the gain that each round promised, beside the real one.
decisions  Over draws of 300 gold labels that calibrate: how often the accepted labels reach their
           level, how many are accepted, and how often a class's share lies in its interval.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # sets run side by side instead

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import simple
from common import Run, parser_of, print_table, with_labels
from margins import points

from labelquorum import QuorumClassifier
from labelquorum.common.geometry import one_hot
from labelquorum.readers.folder import Folder
from labelquorum.readers.opinions import read_opinions
from labelquorum.readers.tables import Table
from labelquorum.review.progress import progress
from labelquorum.stages import Fit
from labelquorum.verdict.decisions import Decisions

ROUNDS, REVIEW = 3, 125  # of which 100 train
RANDOM_LABELS = (100, 200, 300, 450, 600, 900, 1200, 1800, 2400)
LEVEL, GOLD, DRAWS = 0.95, 300, 200
DECIDED = ["wrench_youtube", "wrench_sms", "cifar10n", "reuters_r8", "pendigits"]


def tickets(folder, seed):
    items = pd.read_excel(folder / "tickets/tickets.xlsx", engine="calamine").set_index("ticket_id")
    truth = pd.read_csv(folder / "tickets/tickets_truth.csv").set_index("id").label[items.index]
    classes = pd.read_csv(folder / "tickets/intents.csv").name.tolist()
    model = QuorumClassifier(classes, text="message", review=REVIEW, random_state=seed)
    answers, accuracies = [], {}
    for done in range(ROUNDS + 1):
        model.fit(items, gold=answers or None)
        accuracies[100 * done] = 100 * np.mean(model.labels_ == truth)
        answers.append(model.review_.assign(label=truth[model.review_.id].to_numpy()))
    return accuracies


def worth(job):
    folder, name, _ = job
    run = Run.with_true_classes(*job)
    names = pd.read_parquet(folder / name / "truth.parquet").label.astype(str).unique()
    truth = np.sort(names)[run.truth]
    options = run.options.model_copy(update={"classes": len(names), "review": REVIEW})
    row, answers, right, promised, kept = {"data": name}, [], [], [], {}
    for _ in range(ROUNDS + 1):
        inputs = Folder(options)
        inputs.given = {"items": inputs.items, "votes": inputs.tables("votes"), "gold": answers}
        fit = Fit(options, run.items, read_opinions(inputs, run.items), **kept)
        opinions, probabilities = fit["opinions"], fit["verdict"].probabilities
        labels = np.where(opinions.answers >= 0, opinions.answers, probabilities.argmax(1))
        labels = pd.Index(np.sort(names)).get_indexer(np.array(opinions.classes)[labels])
        right.append(np.mean(labels == run.truth) if opinions.named else np.nan)
        promised.append(progress(opinions, fit["prediction"], {}))
        rows = pd.Index(run.items.ids).get_indexer(fit["review"].id)
        answers.append(Table(fit["review"].assign(id=rows, label=truth[rows]), "review"))
        kept = {result: fit[result] for result in ("featurizer", "embedding")}
    labels[labels < 0] = len(names)  # a cluster that has no name yet
    unseen = np.flatnonzero(opinions.answers < 0)
    row["ours"] = points(labels[unseen], run.truth[unseen])
    row["random labels to match"] = random_labels_to_match(run, labels, unseen)
    gains = [
        (gain, one["expected_gain_lower"], one["expected_gain_upper"])
        for gain, one in zip(np.diff(right), promised, strict=False)
        if not np.isnan(gain)
    ]
    row["gains as promised"] = 100 * np.mean(
        [lower <= gain <= upper for gain, lower, upper in gains]
    )
    row["largest loss in a round"] = 100 * max(0, *(-gain for gain, *_ in gains))
    return row


def random_labels_to_match(run, labels, unseen):
    """Return where logistic regression's learning curve meets ours, or else where it ends."""
    order, vectors = (
        np.random.default_rng(run.seed).permutation(len(labels)),
        simple.vectors_of(run),
    )
    counts, leads = [count for count in RANDOM_LABELS if count < 0.8 * len(labels)], []
    for count in counts:
        theirs = simple.logistic(run, order[:count], run.truth[order[:count]], vectors)
        rows = np.setdiff1d(unseen, order[:count])
        leads.append(points(theirs[rows], run.truth[rows]) - points(labels[rows], run.truth[rows]))
    return float(np.interp(0, np.maximum.accumulate(leads), counts))


def decisions(job):
    """A set without votes has 200 random gold labels that train."""
    from ppi_py import ppi_mean_ci

    run, rng = Run.with_true_classes(*job), np.random.default_rng(job[2])
    fit = with_labels(run, gold=[] if run.has_votes else rng.permutation(len(run.truth))[:200])
    verdict, opinions, truth = fit["verdict"], fit["opinions"], run.truth
    p, marks, rows = verdict.probabilities, one_hot(truth, len(opinions.classes)), []
    for _ in range(DRAWS):
        drawn = rng.permutation(np.flatnonzero(opinions.gold < 0))[:GOLD]
        calibration = np.where(np.isin(np.arange(len(truth)), drawn), truth, -1)
        checked = replace(opinions, calibration=calibration)
        found = Decisions(replace(verdict, as_new=p[np.sort(drawn)]), checked, run.held_out)
        own = checked.answers < 0
        accepted, right = found.accepted(LEVEL)[own], (p.argmax(1) == truth)[own]
        reached = right[np.argsort(-p.max(1)[own])].cumsum() / np.arange(1, own.sum() + 1) >= LEVEL
        shares = found.class_shares()
        lower, upper = shares["share_lower"], shares["share_upper"]
        theirs = (
            np.array(
                [
                    ppi_mean_ci(m[drawn], q[drawn], q[own], 0.05)
                    for m, q in zip(marks.T, p.T, strict=True)
                ]
            )
            .reshape(-1, 2)
            .T
        )
        rows.append(
            {
                "level reached": not accepted.any() or right[accepted].mean() >= LEVEL,
                "accepted, of what the truth allows": accepted.sum()
                / (reached.nonzero()[0].max(initial=0) + 1),
                "shares inside": np.mean((lower <= marks.mean(0)) & (marks.mean(0) <= upper)),
                "ppi-python's inside": np.mean(
                    (theirs[0] <= marks.mean(0)) & (marks.mean(0) <= theirs[1])
                ),
                "width": np.mean(upper - lower),
                "ppi-python's width": np.mean(theirs[1] - theirs[0]),
            }
        )
    return {"data": job[1], **100 * pd.DataFrame(rows).mean()}


def main():
    parser = parser_of(__doc__, seeds=1)
    tasks = ["tickets", "worth", "decisions"]
    parser.add_argument("--tasks", type=lambda names: names.split(","), default=tasks)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    listed, seeds = pd.read_csv(args.folder / "suite.csv"), range(args.seeds)
    with_gold = [name for name, offered in listed.to_numpy() if "gold" in offered.split()]
    with ProcessPoolExecutor(args.jobs) as pool:
        if "tickets" in args.tasks:
            rows = pool.map(tickets, [args.folder] * args.seeds, seeds)
            print_table(pd.DataFrame(rows).rename_axis("seed"))
        for task, names in ((worth, with_gold), (decisions, DECIDED)):
            if task.__name__ in args.tasks:
                jobs = [(args.folder, name, seed) for name in args.only or names for seed in seeds]
                table = pd.DataFrame(pool.map(task, jobs)).groupby("data", sort=False).mean()
                print_table(pd.concat([table, table.agg(["mean", "median"])]).rename_axis("data"))


if __name__ == "__main__":
    main()
