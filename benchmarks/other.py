"""How well the class for the rest is found, and whether a batch's new kinds are reported.

python benchmarks/other.py FOLDER [--only clinc150,tickets,none] [--seeds 1]

clinc150  From its 150 names and `other="oos"`, with no gold and with 600 random gold labels.
tickets   The same from its 40 names, and the drift of its two later weeks.
none      Sets in which every item has a class: the share that goes to `other` all the same.
"""

import numpy as np
import pandas as pd
from common import parser_of, print_table
from sklearn.metrics import f1_score

from labelquorum import QuorumClassifier
from labelquorum.data.items import Items
from labelquorum.scoring.batch import Part, Scorer

GOLD = (0, 600)
WITHOUT_OTHER = ["reuters_r8", "banking77", "cfpb_complaints"]


def fitted(texts, truth, other, n_gold, seed):
    """Return the estimator, and its scores on the items without gold."""
    is_gold = np.random.default_rng(seed).permutation(len(truth)) < n_gold
    names = {name: name.replace("_", " ") for name in sorted(set(truth) - {other})}
    model = QuorumClassifier(names, other=other, random_state=seed)
    model.fit(texts, gold=np.where(is_gold, truth, None) if n_gold else None)
    labels, truth = model.labels_[~is_gold], truth[~is_gold]
    return model, {
        "gold": n_gold,
        "F1 of other": 100 * f1_score(truth == other, labels == other, zero_division=0),
        "labelled other": 100 * np.mean(labels == other),
        "accuracy": 100 * np.mean(labels == truth),
    }


def read_set(folder):
    items, truth = (pd.read_parquet(folder / f"{name}.parquet") for name in ("items", "truth"))
    return items.text.tolist(), truth.set_index("id").label[items.id].to_numpy(object)


def read_tickets(folder, name):
    items = pd.read_excel(folder / f"tickets/{name}.xlsx", engine="calamine")
    truth = pd.read_csv(folder / f"tickets/{name}_truth.csv").set_index("id").label
    return items.message.fillna("").tolist(), truth[items.ticket_id].to_numpy(object)


def drift(model, texts):
    items = Items(np.ones(len(texts), bool), texts)
    labels = Scorer(model).label(Part(pd.Series(range(len(texts))), items))
    return ", ".join(model.reference.drift(model.classes, [labels])["drifted"]) or "none"


def main():
    args = parser_of(__doc__, seeds=1).parse_args()
    wanted, rows = args.only or ["clinc150", "tickets", "none"], []
    for seed in range(args.seeds):
        for n_gold in GOLD if "clinc150" in wanted else []:
            scores = fitted(*read_set(args.folder / "clinc150"), "oos", n_gold, seed)[1]
            rows.append({"data": "clinc150"} | scores)
        for n_gold in GOLD if "tickets" in wanted else []:
            model, scores = fitted(*read_tickets(args.folder, "tickets"), "other", n_gold, seed)
            rows.append({"data": "tickets"} | scores)
            for week in ("week2", "week3"):
                found = drift(model.model_, read_tickets(args.folder, week)[0])
                print(f"{week} with {n_gold} gold, seed {seed}: drift in {found}")
        for name in WITHOUT_OTHER if "none" in wanted else []:
            rows.append({"data": name} | fitted(*read_set(args.folder / name), "rest", 0, seed)[1])
    print_table(pd.DataFrame(rows).groupby(["data", "gold"], sort=False).mean())


if __name__ == "__main__":
    main()
