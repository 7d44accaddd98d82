"""Encoders and whole jobs beside their peers, and each interface, as Markdown.

pip install -e '.[benchmarks]'
python benchmarks/speed.py FOLDER [--only texts,images,bertopic,cleanlab,interfaces]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import parser_of
from processes import BIN, LABELQUORUM, metrics_of, plant, stages_of, timed
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict, cross_val_score

from labelquorum import QuorumClassifier
from labelquorum.encoders import pretrained
from labelquorum.evaluation.metrics import score
from labelquorum.readers.images import open_image

ROOT = Path(__file__).parents[1]
BERTOPIC = f"""
import sys, numpy, pandas
from bertopic import BERTopic
from sklearn.cluster import KMeans
model = BERTopic(embedding_model="{pretrained.TEXT_MODEL}", hdbscan_model=KMeans(8, random_state=0))
numpy.save("topics.npy", model.fit_transform(pandas.read_parquet(sys.argv[1]).text.tolist())[0])
"""


def row(work, ours, theirs, notes=""):
    peer = f"{theirs:.1f} s | {theirs / ours:.1f}x" if theirs else " | "
    print(f"| {work} | {ours:.1f} s | {peer} | {notes} |", flush=True)


def clocked(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def sample(folder, name, column, count):
    table = pd.read_parquet(folder / name / "items.parquet").merge(
        pd.read_parquet(folder / name / "truth.parquet")
    )
    table = table.sample(count, random_state=0)
    return table[column].tolist(), pd.factorize(table.label)[0]


def encoders(work, inputs, truth, ours, theirs):
    """Both are loaded first. Quality is that of a fit to the truth, over five folds."""
    for encode in (ours, theirs):
        encode(inputs[:4])
    (mine, seconds), (peers, their_seconds) = (
        clocked(lambda: ours(inputs)),
        clocked(lambda: theirs(inputs)),
    )
    right = [cross_val_score(QuorumClassifier(), x, truth).mean() for x in (mine, peers)]
    cosine = torch.cosine_similarity(torch.tensor(mine), torch.tensor(peers)).min()
    notes = f"accuracy {right[0]:.1%} and {right[1]:.1%}; least cosine {cosine:.4f}"
    row(work, seconds, their_seconds, notes)


def texts(folder, _):
    from sentence_transformers import SentenceTransformer

    model = pretrained.Pretrained.find(pretrained.TEXT_MODEL, "text")
    peer = SentenceTransformer(pretrained.TEXT_MODEL)
    for name, count in (("search_snippets", 4000), ("amazon_reviews", 1500)):
        inputs, truth = sample(folder, name, "text", count)
        encoders(
            f"{count:,} texts of {name}",
            inputs,
            truth,
            lambda x: pretrained.encode_texts(model, x, "cpu"),
            peer.encode,
        )


def images(folder, _, count=500):
    from transformers import AutoImageProcessor, AutoModel

    name, model = (
        pretrained.IMAGE_MODEL,
        pretrained.Pretrained.find(pretrained.IMAGE_MODEL, "images"),
    )
    processor = AutoImageProcessor.from_pretrained(
        name, do_center_crop=False, size={"height": 224, "width": 224}
    )
    network = AutoModel.from_pretrained(name)

    @torch.inference_mode()
    def peer(contents):
        batches = ([*map(open_image, contents[k : k + 16])] for k in range(0, len(contents), 16))
        return np.vstack(
            [network(**processor(b, return_tensors="pt")).last_hidden_state[:, 0] for b in batches]
        )

    inputs, truth = sample(folder, "cifar10", "image", count)
    encoders(
        f"{count} images of cifar10",
        inputs,
        truth,
        lambda x: pretrained.encode_images(model, x, "cpu"),
        peer,
    )


def bertopic(folder, work):
    data = folder.absolute() / "search_snippets"
    command = [*LABELQUORUM, "run", data, "--out", "out", "--classes", "8"]
    ours, theirs = (
        timed(command, work)[0],
        timed([sys.executable, "-c", BERTOPIC, data / "items.parquet"], work)[0],
    )
    truth = pd.factorize(pd.read_parquet(data / "truth.parquet").label)[0]
    right = (
        metrics_of(work / "out")["accuracy"],
        score(np.load(work / "topics.npy"), truth, False)["accuracy"],
    )
    notes = f"accuracy {right[0]:.1%} and {right[1]:.1%}; {stages_of(work / 'out')}"
    row("SearchSnippets from raw texts, beside BERTopic", ours, theirs, notes)
    row("the same again, with nothing changed", timed(command, work)[0], None)


def cleanlab(_, work, n=100_000, n_classes=10):
    from cleanlab.multiannotator import get_label_quality_multiannotator, get_majority_vote_label

    truth, rng = plant(work, n + 10_000, 384, n_classes, gap=3.0), np.random.default_rng(1)
    (features, test), shape = np.split(np.load(work / "features.npy"), [n]), (n, 5)
    votes = np.where(
        rng.random(shape) < [0.8, 0.7, 0.6, 0.5, 0.3],
        truth[:n, None],
        rng.integers(n_classes, size=shape),
    )
    votes = np.where((rng.random(shape) < 0.4) & (np.arange(5) > 0), np.nan, votes)

    def peer():
        majority = get_majority_vote_label(votes)
        folds = cross_val_predict(
            LogisticRegression(), features, majority, cv=5, method="predict_proba"
        )
        quality = get_label_quality_multiannotator(
            votes, folds, return_detailed_quality=False, return_annotator_stats=False, verbose=False
        )
        return LogisticRegression().fit(features, quality["label_quality"]["consensus_label"])

    rounds = [
        [clocked(lambda: QuorumClassifier().fit(features, votes)), clocked(peer)] for _ in range(3)
    ]
    (ours, seconds), (theirs, their_seconds) = (
        sorted(runs, key=lambda run: run[1])[1] for runs in zip(*rounds, strict=True)
    )
    notes = "accuracy " + " and ".join(f"{m.score(test, truth[n:]):.1%}" for m in (ours, theirs))
    row(f"`fit` on {n:,} x 384 with 5 sources, beside cleanlab", seconds, their_seconds, notes)


def interfaces(_, work):
    print(f"| `labelquorum --help` | {timed([*LABELQUORUM, '--help'], work)[0]:.2f} s | | | |")
    fit = "import numpy, labelquorum as q; q.QuorumClassifier(12).fit(numpy.load('features.npy'))"
    for n in (2000, 200_000):
        plant(work, n, 128, 12)
        command = [*LABELQUORUM, "run", ".", "--out", f"cli{n}", "--classes=12"]
        row(
            f"`labelquorum run`, {n:,} x 128",
            timed(command, work)[0],
            None,
            stages_of(work / f"cli{n}"),
        )
        row("the same again, with nothing changed", timed(command, work)[0], None)
        kedro = [BIN / "kedro", "run", "--params", f"data={work},out={work}/kedro{n},classes=12"]
        row(
            "the same by `kedro run`",
            timed(kedro, ROOT, MLFLOW_TRACKING_URI=f"sqlite:///{work}/mlflow.db")[0],
            None,
        )
        row("the same from Python", timed([sys.executable, "-c", fit], work)[0], None)


def main():
    args = parser_of(__doc__).parse_args()
    print("| work | ours | the peer | ratio | notes |\n" + "| --- " * 5 + "|")
    for table in (texts, images, bertopic, cleanlab, interfaces):
        if not args.only or table.__name__ in args.only:
            with tempfile.TemporaryDirectory() as work:
                os.environ["LABELQUORUM_CACHE"] = f"{work}/cache"
                table(args.folder, Path(work))


if __name__ == "__main__":
    main()
