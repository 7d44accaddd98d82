"""LabelQuorum beside majority vote, Snorkel, crowd-kit and cleanlab on the user's own votes.

pip install -e '.[benchmarks]'
python benchmarks/peers.py FOLDER [--only wrench_trec] [--seeds 5] [--no-peers]

All get the same features and votes, and no gold. A peer's labels train four logistic regressions
and two MLPs, and it is given the one that scores best on the test rows.
"""

import numpy as np
import pandas as pd
from common import Run, parser_of, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier

from labelquorum.evaluation.metrics import score
from labelquorum.review.rows import doubt

MEASURES = {
    "wrench_trec": "accuracy",
    "wrench_youtube": "accuracy",
    "wrench_sms": "macro_f1",
    "music_genre": "accuracy",
    "cifar10n": "accuracy",
}
LOGISTIC = [LogisticRegression(alpha=alpha, max_iter=300) for alpha in (1000, 100, 10, 1)]


def peer_labels(features, votes, seed):
    """Each peer's labels for the voted items, and cleanlab's doubt about their majority vote."""
    from cleanlab.multiannotator import get_label_quality_multiannotator
    from cleanlab.rank import get_label_quality_scores
    from crowdkit.aggregation import DawidSkene
    from snorkel.labeling.model import LabelModel

    matrix, majority = np.full((votes.n_items, votes.n_sources), -1), votes.majority()
    matrix[votes.item, votes.source] = votes.labels
    snorkel = LabelModel(votes.n_classes, verbose=False)
    snorkel.fit(matrix, n_epochs=500, seed=seed, progress_bar=False)
    long = pd.DataFrame({"task": votes.item, "worker": votes.source, "label": votes.labels})
    folds = [
        cross_val_predict(model, features, majority, cv=5, method="predict_proba")
        for model in LOGISTIC
    ]
    probabilities = min(folds, key=lambda p: log_loss(majority, p))
    wide = pd.DataFrame(matrix).mask(matrix < 0).dropna(axis=1, how="all")
    crowdlab = get_label_quality_multiannotator(wide, probabilities, verbose=False)
    labels = {
        "majority vote": majority,
        "Snorkel": snorkel.predict(matrix, tie_break_policy="random"),
        "Dawid-Skene": DawidSkene(n_iter=100).fit_predict(long).sort_index().to_numpy(),
        "CROWDLAB": crowdlab["label_quality"]["consensus_label"].to_numpy(),
    }
    return labels, 1 - get_label_quality_scores(majority, probabilities)


def end_models(features, labels, test, seed):
    models = [
        *LOGISTIC,
        MLPClassifier(256, early_stopping=True, random_state=seed),
        MLPClassifier(256, alpha=1.0, max_iter=max(20, 150_000 // len(labels)), random_state=seed),
    ]
    if len(set(labels)) == 1:
        return [np.full(len(test), labels[0])] * len(models)
    return [model.fit(features, labels).predict(test) for model in models]


def compare(run, measure, with_peers):
    """Rows of table, method, end model and score."""
    seed, truth, features = run.seed, run.truth, run.features
    opinions, quorum, verdict = run.opinions, run.quorum, run.verdict
    test, voted, ours = run.held_out, opinions.votes.voted, verdict.probabilities.argmax(1)
    theirs, doubters = (
        {},
        [("LabelQuorum", quorum.votes.majority()[voted], doubt(quorum, verdict)[voted])],
    )
    if with_peers:
        theirs, their_doubt = peer_labels(features[voted], opinions.votes.of_items(voted), seed)
        doubters.append(("cleanlab", theirs["majority vote"], their_doubt))
    yield "test rows", "LabelQuorum", 0, score(ours[test], truth[test], True)[measure]
    for peer, labels in theirs.items():
        for model, predicted in enumerate(
            end_models(features[voted], labels, features[test], seed)
        ):
            yield "test rows", peer, model, score(predicted, truth[test], True)[measure]
    for method, labels in ({"LabelQuorum": ours[voted]} | theirs).items():
        yield "voted items", method, 0, score(labels, truth[voted], True)[measure]
    for method, majority, doubts in doubters:
        yield (
            "finding wrong majority votes",
            method,
            0,
            average_precision_score(majority != truth[voted], doubts),
        )


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    rows = [
        (name, *row)
        for name in args.only or MEASURES
        for seed in range(args.seeds)
        for row in compare(Run.of(args.folder, name, seed), MEASURES[name], not args.no_peers)
    ]
    scores = pd.DataFrame(rows, columns=["data", "table", "method", "model", "score"])
    means = scores.groupby(["table", "data", "method", "model"], sort=False).score.mean()
    best = means.groupby(level=[0, 1, 2], sort=False).max()
    for title, table in best.groupby("table", sort=False):
        print_table(100 * table[title].unstack(sort=False).rename_axis(title))


if __name__ == "__main__":
    main()
