"""Silva et al.'s diagnostics as one figure: Figure 5, Table 3, and the loss of the best source.

python benchmarks/diagnostics.py FOLDER [--only cora,search_snippets] [--out diagnostics.png]

It uses the paper's sources. The truth picks the best source, and makes the transition matrices.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from common import Run, parser_of, print_table
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import StratifiedShuffleSplit

from labelquorum.baselines.methods import train_classifier
from labelquorum.common.geometry import one_hot
from labelquorum.common.seeds import seeded
from labelquorum.correction.ccnc import Ccnc
from labelquorum.correction.idnc import correct_instance_noise
from labelquorum.data.evidence import Evidence
from labelquorum.data.votes import Votes
from labelquorum.evaluation.metrics import score, score_sources

BETAS, NOISES = (0.0, 0.2, 0.5, 0.8, 1.0), (0.1, 0.2, 0.3)
NEAR = 0.01  # of the final held-out accuracy


def accuracy(run, probabilities):
    return 100 * score(probabilities.argmax(1), run.truth[run.held_out], False)["accuracy"]


def fitted(run, votes, method="quorum", **idnc):
    settings = replace(run.options.idnc, enabled=method == "quorum", **idnc)
    corrected, _ = correct_instance_noise(run.features, votes, settings, run.seed)
    evidence = run.opinions.evidence(corrected, run.held_out)
    classifier = train_classifier(
        run.features, evidence, run.options.ccnc, run.seed, "cpu", method
    )[0]
    return accuracy(run, classifier.probabilities(run.features[run.held_out]))


def spread(run, votes, source):
    """The mean Frobenius distance of a stratified tenth's transition matrix from the whole's."""
    cast = votes.source == votes.names.index(source)
    truth, labels = run.truth[votes.item[cast]], votes.labels[cast]

    def matrix(rows):
        return confusion_matrix(
            truth[rows], labels[rows], labels=range(votes.n_classes), normalize="true"
        )

    samples = StratifiedShuffleSplit(100, test_size=0.1, random_state=0).split(labels, truth)
    whole = matrix(slice(None))
    return np.mean([np.linalg.norm(matrix(rows) - whole) for _, rows in samples])


def epochs_to_converge(run, weighting):
    """Until held-out accuracy first comes within a point of its last value. The paper's test, a
    change of the loss under 0.001, cannot be used on a loss whose floor rises as it trains."""
    settings, seen = replace(run.options.ccnc, weighting=weighting), []

    class Watched(Ccnc):
        def loss(self, step):
            if step.index % 4 == 0:
                guesses = self.guess(self.features[run.held_out][:1000]).numpy()
                right = score(guesses.argmax(1), run.truth[run.held_out][:1000], False)["accuracy"]
                seen.append((step.index * len(step.rows) / len(self.batches), right))
            return super().loss(step)

    with seeded(run.seed):
        Watched(torch.from_numpy(run.features), run.evidence, settings).fit("CCNC")
    return next(epoch for epoch, right in seen if right >= seen[-1][1] - NEAR)


def diagnose(run):
    votes = run.quorum.trusted
    scores = score_sources(votes, run.truth, named=False)
    best = max(scores, key=lambda source: scores[source]["accuracy"])
    for beta in BETAS:
        yield "(a) accuracy by beta", beta, fitted(run, votes, beta=beta)
    for when, state in (("before IDNC", votes), ("after", run.evidence.votes)):
        yield "(b) spread of transition matrices", when, spread(run, state, best)
    for weighting in ("equal", "inverse", "squared"):
        yield "(c) epochs to converge, by weighting", weighting, epochs_to_converge(run, weighting)
    for method in ("quorum", "cal"):
        change = fitted(run, votes.without([best]), method) - fitted(run, votes, method)
        yield "(d) change without the best source", method, change


def table_3(run):
    rng, n = np.random.default_rng(run.seed), len(run.truth)
    columns = {str(noise): one_hot(run.truth ^ (rng.random(n) < noise), 2) for noise in NOISES}
    evidence = Evidence.of(Votes.from_columns(columns, n, 2))
    gamma = train_classifier(run.features, evidence, run.options.ccnc, run.seed)[1]
    for noise in NOISES:
        yield "learnt", "(e) gamma by noise rate", noise, gamma[str(noise)]
        yield "1 - 2 x noise", "(e) gamma by noise rate", noise, 1 - 2 * noise


def main():
    parser = parser_of(__doc__, seeds=3)
    parser.add_argument("--out", default="diagnostics.png")
    args, rows = parser.parse_args(), []
    for seed in range(args.seeds):
        for name in args.only or ["cora", "search_snippets", "cifar100_20"]:
            rows += [
                (name, *row) for row in diagnose(Run.of(args.folder, name, seed, sources="paper"))
            ]
        rows += table_3(Run.of(args.folder, "amazon_reviews", seed, classes=2))
    panels = pd.DataFrame(rows, columns=["data", "panel", "setting", "value"]).groupby("panel")
    figure = Figure((12, 6.4), layout="constrained")
    for place, (title, panel) in enumerate(panels, start=1):
        values = panel.groupby(["setting", "data"], sort=False)["value"]
        means, spreads = (table.unstack(sort=False) for table in (values.mean(), values.std()))
        axes = figure.add_subplot(2, 3, place)
        colours = ["0.3", "0.7"] if "gamma" in title else None
        means.plot.bar(
            ax=axes,
            yerr=spreads,
            title=title,
            rot=0,
            xlabel="",
            color=colours,
            legend=place in (3, 5),
        )
        axes.spines[["top", "right"]].set_visible(False)
        print_table(means.T.rename_axis(title), "{:.2f}")
    figure.savefig(args.out, dpi=80)


if __name__ == "__main__":
    main()
