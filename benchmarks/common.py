"""What the benchmarks share: the data sets, the stages as library calls, and Markdown."""

import argparse
import logging
import warnings
from pathlib import Path

from labelquorum.evaluation.metrics import encode_truth
from labelquorum.parameters import Parameters
from labelquorum.readers.folder import Folder
from labelquorum.readers.items import read_items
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


def load(folder, name, seed, **more):
    """Return the `Fit` of a data set, and its truth."""
    parameters = Parameters(**parameters_of(folder, name) | more, seed=seed)
    inputs = Folder(parameters)
    items = read_items(inputs)
    opinions = read_opinions(inputs, items)
    truth = encode_truth(inputs.labels("truth", None), opinions.classes, len(items))
    return Fit(parameters, items, opinions), truth


def print_table(table, style="{:.1f}"):
    """A DataFrame as Markdown, with its index."""
    table = table.reset_index()
    print(f"\n| {' | '.join(map(str, table))} |\n" + "| --- " * table.shape[1] + "|")
    for row in table.itertuples(index=False):
        cells = (style.format(x).replace("nan", "") if isinstance(x, float) else x for x in row)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
