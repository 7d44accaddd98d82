"""Models as sources, beside the simple thing that a user could do with as many of their answers.

python benchmarks/models.py FOLDER [--tasks replayed,noisy] [--only llm_fomc] [--seeds 1]

A server on 127.0.0.1 stands in for the model. A score is the mean of accuracy and macro F1.

replayed  It gives the recorded votes of one real model of each llm_* set, for a fifth of the items.
all       The same, for all items.
noisy     It gives the truth with a fifth wrong, for a fifth of the items of each set with names.
reviews   The SST-2 model votes on a sample of the Amazon reviews, and a quarter is held out.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pandas as pd
import simple
from accuracy import SENTIMENT_MODEL
from chat_server import chat_server, completion, labelled, text_of
from common import Run, parser_of, print_table, with_labels
from margins import BEHIND, points

from labelquorum import QuorumClassifier
from labelquorum.common.geometry import sample_rows
from labelquorum.data.items import Items
from labelquorum.sources.llm import LlmSettings
from labelquorum.sources.llm.prompts import as_words

SHARE, WRONG, REVIEWS = 0.2, 0.2, 2000


def recorded_answers(run, rank):
    """Return the (N,) votes of the best model, or of the median one among those that vote most."""
    votes = run.opinions.votes
    accuracy = votes.mean_by_source(votes.labels == run.truth[votes.item])
    usual = np.flatnonzero(votes.counts > 0.95 * votes.n_items)
    ranked = usual[np.argsort(-accuracy[usual], kind="stable")]
    source = ranked[0 if rank == "best" else (len(ranked) - 1) // 2]
    return votes.where(votes.source == source).majority()


def noisy_answers(run, rng):
    n_items, n_classes = len(run.truth), len(run.opinions.classes)
    shifts = rng.integers(1, n_classes, n_items) * (rng.random(n_items) < WRONG)
    return (run.truth + shifts) % n_classes


def with_stand_in(run, answers, budget):
    """Return a fit with no source but a language model that gives those answers."""
    settings, classes = LlmSettings(budget=budget), [*run.described]
    texts = as_words(run.items, np.arange(len(answers)), settings.max_characters)
    replies = [labelled(classes[k]) if k >= 0 else completion("No idea.") for k in answers]
    by_text = dict(zip(texts, replies, strict=True))
    fit = with_labels(run, votes=False, named=True)
    fit.parameters = run.options.model_copy(update={"sources": ["llm:stand-in"], "llm": settings})
    with chat_server(lambda request: by_text[text_of(request)]) as requests:
        fit["embedding"]  # the usual cache may hold the encoded texts, but must hold no answer
        with tempfile.TemporaryDirectory() as new, patch.dict(os.environ, LABELQUORUM_CACHE=new):
            fit["quorum"]
    assert len(requests) <= budget
    return fit


def language_model(folder, name, task, seed, rank):
    run, rng = Run.with_true_classes(folder, name, seed), np.random.default_rng(seed)
    answers = noisy_answers(run, rng) if task == "noisy" else recorded_answers(run, rank)
    budget = len(answers) if task == "all" else round(SHARE * len(answers))
    fit = with_stand_in(run, answers, budget)
    rows = rng.permutation(len(answers))[:budget]
    rows = rows[answers[rows] >= 0]
    other = simple.logistic(replace(run, fit=fit), rows, answers[rows])
    if task == "all":
        other[rows] = answers[rows]
    return points(fit["verdict"].probabilities.argmax(1), run.truth), points(other, run.truth)


def reviews(folder, name, seed):
    """The simple thing is the SST-2 model alone. Seeds 0 to 3 hold out each quarter in turn."""
    items, truth = (pd.read_parquet(folder / name / f"{k}.parquet") for k in ("items", "truth"))
    table = items.merge(truth, on="id").iloc[sample_rows(len(items), REVIEWS)]
    is_new = np.arange(len(table)) % 4 == seed % 4
    classes = dict(pd.read_csv(folder / "class_names/sentiment.csv").to_numpy())
    fitted = QuorumClassifier(classes, sources=["default", SENTIMENT_MODEL], random_state=seed)
    fitted.fit(table.text[~is_new])
    new, model = table[is_new], fitted.model_
    texts = Items(np.ones(len(new), bool), new.text.tolist())
    alone = model.source_votes(model.featurizer(texts), texts, (), "cpu").majority()
    truth, ours = (
        pd.Index(model.classes).get_indexer(x) for x in (new.label, fitted.predict(new.text))
    )
    return points(ours, truth), points(alone, truth)


def main():
    parser = parser_of(__doc__, seeds=1)
    tasks = ["replayed", "noisy", "all", "reviews"]
    parser.add_argument("--tasks", type=lambda names: names.split(","), default=tasks)
    parser.add_argument("--model", choices=["best", "median"], default="best")
    args = parser.parse_args()
    listed = pd.read_csv(args.folder / "suite.csv")
    recorded = [name for name in listed.data if name.startswith("llm_")]
    named = [name for name, offered in listed.to_numpy() if "names" in offered.split()]
    sets = {"replayed": recorded, "all": recorded, "noisy": named, "reviews": ["amazon_reviews"]}
    for task in args.tasks:
        rows = {}
        for name in (name for name in sets[task] if name in (args.only or [name])):
            scores = [
                reviews(args.folder, name, seed)
                if task == "reviews"
                else language_model(args.folder, name, task, seed, args.model)
                for seed in range(args.seeds)
            ]
            rows[name] = np.mean(scores, 0)
        table = pd.DataFrame(rows, ["ours", "simple"]).T.eval("margin = ours - simple")
        print_table(pd.concat([table, table.mean().to_frame("mean").T]).rename_axis(task))
        print(f"{(table.margin < -BEHIND).sum()} behind")


if __name__ == "__main__":
    main()
