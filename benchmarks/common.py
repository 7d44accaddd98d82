"""What the benchmarks share: the data sets, their fits, and Markdown."""

import argparse
import logging
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from labelquorum.baselines.methods import train_classifier
from labelquorum.evaluation.metrics import encode_truth
from labelquorum.parameters import Parameters
from labelquorum.readers.folder import Folder
from labelquorum.readers.items import read_items
from labelquorum.readers.labelled import read_truth
from labelquorum.readers.opinions import read_opinions
from labelquorum.stages import Fit

COUNTS = {
    "digits": 10,
    "cora": 7,
    "citeseer": 6,
    "pubmed": 3,
    "search_snippets": 8,
    "20newsgroups": 20,
    "cifar10": 10,
    "cifar100_20": 20,
}


def parser_of(description, seeds=5):
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", type=lambda names: names.split(","))
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser


def parameters_of(folder, name):
    """Ready-made embeddings/NAME.*.npy stand in for the default encoder."""
    given = {"data": "sample:digits" if name == "digits" else str(folder / name), "holdout": 0.25}
    given |= {"classes": COUNTS[name]} if name in COUNTS else {}
    features = next(folder.glob(f"embeddings/{name}.*.npy"), None)
    return given | ({"features": str(features)} if features else {})


@dataclass
class Run:
    """A `Fit` of a data set, beside its truth."""

    fit: Fit
    truth: np.ndarray
    described: dict[str, str] | None = None  # each true class's description

    @classmethod
    def of(cls, folder, name, seed, **more):
        options = Parameters(**parameters_of(folder, name) | more, seed=seed)
        inputs = Folder(options)
        items = read_items(inputs)
        opinions = read_opinions(inputs, items)
        truth = encode_truth(
            read_truth(inputs, items), opinions.classes, len(items), opinions.named
        )
        return cls(Fit(options, items, opinions), truth)

    @classmethod
    def with_true_classes(cls, folder, name, seed):
        """Return a run on all items, in the truth's classes, with their descriptions if any."""
        names = sorted(set(pd.read_parquet(folder / name / "truth.parquet").label.astype(str)))
        inputs = Folder(Parameters(**parameters_of(folder, name) | {"classes": names}, seed=seed))
        items = read_items(inputs)
        items = replace(items, held_out=np.zeros(len(items), bool))
        described = {label: label.replace("_", " ") for label in names}
        for path in folder.glob(f"class_names/{name}.csv"):
            described |= dict(pd.read_csv(path)[["name", "description"]].to_numpy())
        opinions = read_opinions(inputs, items)
        truth = encode_truth(
            read_truth(inputs, items), opinions.classes, len(items), opinions.named
        )
        run = cls(Fit(inputs.options, items, opinions), truth, {n: described[n] for n in names})
        return replace(run, fit=with_labels(run, clusters=not run.has_votes))

    seed = property(lambda self: self.fit.parameters.seed)
    options = property(lambda self: self.fit.parameters)
    items = property(lambda self: self.fit["items"])
    held_out = property(lambda self: self.fit["items"].held_out)
    opinions = property(lambda self: self.fit["opinions"])
    has_votes = property(lambda self: len(self.opinions.votes.item) > 0)
    features = property(lambda self: self.fit["embedding"].features)
    quorum = property(lambda self: self.fit["quorum"])
    verdict = property(lambda self: self.fit["verdict"])
    evidence = property(
        lambda self: self.opinions.evidence(self.fit["corrected_votes"], self.held_out)
    )

    def predicted(self, evidence=None, **settings):
        """Return (N, C) from one network by itself, with other evidence or `ccnc` settings."""
        settings = Parameters(ccnc=settings).ccnc if settings else self.options.ccnc
        trained = train_classifier(self.features, evidence or self.evidence, settings, self.seed)
        return trained[0].probabilities(self.features)


def with_labels(run, gold=(), votes=None, named=False, clusters=False, items=None):
    """Return a fit of the run's items with other labels.

    The rows in `gold` get their truth. `votes` replaces the run's own, and False removes them. Only
    with `named` do the descriptions count, and with `clusters` no class needs any label.
    """
    opinions, labels = run.opinions, np.full(len(run.truth), -1)
    labels[list(gold)] = run.truth[list(gold)]
    if votes is False:
        votes = opinions.votes.from_sources([])
    changes = {"gold": labels, "votes": opinions.votes if votes is None else votes}
    changes |= {"descriptions": [*run.described.values()] if named else None, "named": not clusters}
    if clusters:
        changes["classes"] = [f"cluster_{k}" for k in range(len(opinions.classes))]
    elif run.described:
        changes["classes"] = [*run.described]
    return Fit(run.options, items or run.items, replace(opinions, **changes))


def print_table(table, style="{:.1f}"):
    """A DataFrame as Markdown, with its index."""
    table = table.reset_index()
    print(f"\n| {' | '.join(map(str, table))} |\n" + "| --- " * table.shape[1] + "|")
    for row in table.itertuples(index=False):
        cells = (style.format(x).replace("nan", "") if isinstance(x, float) else x for x in row)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
