"""Time and peak memory of large fits and batches through the command, on planted data.

python benchmarks/scale.py [--only fits,votes,graph,batches]

It needs 10 GB of disk in the temporary folder.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from processes import LABELQUORUM, metrics_of, plant, stages_of, timed

CLASSES = 10


def fit(folder, what, truth):
    pd.DataFrame({"label": truth}).to_parquet(folder / "in/truth.parquet")
    seconds, peak = timed(
        [*LABELQUORUM, "run", "in", "--out", "out", f"--classes={CLASSES}"], folder
    )
    notes = f"accuracy {metrics_of(folder / 'out')['accuracy']:.1%}; {stages_of(folder / 'out')}"
    size = (folder / "out/latest/report.html").stat().st_size / 1e6
    print(
        f"| {what} | {seconds:.0f} s | {peak:.2f} GB | {notes}; report {size:.1f} MB |", flush=True
    )
    shutil.rmtree(folder / "out")


def fits(folder):
    for n in (100_000, 1_000_000):
        fit(folder, f"fit {n:,} x 384", plant(folder / "in", n, 384, CLASSES))


def votes(folder, n_items=1_000_000, n_gold=1000):
    truth, rng = plant(folder / "in", n_items, 384, CLASSES), np.random.default_rng(1)
    guesses = rng.integers(CLASSES, size=(n_items, 5))
    labels = np.where(
        rng.random(guesses.shape) < [0.8, 0.7, 0.6, 0.5, 0.3], truth[:, None], guesses
    )
    pd.DataFrame(labels).add_prefix("source ").to_parquet(folder / "in/votes.parquet")
    gold = pd.DataFrame({"id": range(n_gold), "label": truth[:n_gold]})
    gold.to_parquet(folder / "in/gold.parquet")
    fit(folder, f"fit {n_items:,} x 384, with 5 sources and {n_gold:,} gold labels", truth)


def graph(folder, n_nodes=200_000, n_edges=2_000_000):
    truth, rng = plant(folder / "in", n_nodes, 128, CLASSES, gap=2.0), np.random.default_rng(1)
    by_class, sizes = np.argsort(truth), np.bincount(truth)
    source = rng.integers(n_nodes, size=n_edges)
    alike = by_class[(sizes.cumsum() - sizes)[truth[source]] + rng.integers(sizes[truth[source]])]
    target = np.where(rng.random(n_edges) < 0.5, alike, rng.integers(n_nodes, size=n_edges))
    pd.DataFrame({"source": source, "target": target}).to_parquet(folder / "in/edges.parquet")
    fit(folder, f"fit {n_nodes:,} nodes x 128, {n_edges:,} edges", truth)


def batches(folder):
    plant(folder / "in", 10_000, 64, CLASSES)
    timed(
        [*LABELQUORUM, "run", "in", "--out", "model", f"--classes={CLASSES}", "--sources=kmeans"],
        folder,
    )
    for n in (1_000_000, 10_000_000):
        plant(folder / "in", n, 64, CLASSES)
        seconds, peak = timed(
            [*LABELQUORUM, "score", "in", "--model", "model", "--out", "out"], folder
        )
        rate = n / metrics_of(folder / "out")["seconds"]["score"]
        notes = f"{n / seconds:,.0f} rows a second, or {rate:,.0f} without the start"
        print(f"| score {n:,} x 64 | {seconds:.0f} s | {peak:.2f} GB | {notes} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="fits,votes,graph,batches")
    print("| work | time | peak memory | notes |\n" + "| --- " * 4 + "|")
    for name in parser.parse_args().only.split(","):
        with tempfile.TemporaryDirectory() as folder:
            {"fits": fits, "votes": votes, "graph": graph, "batches": batches}[name](Path(folder))


if __name__ == "__main__":
    main()
