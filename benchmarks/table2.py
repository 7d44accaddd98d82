"""Silva et al.'s Table 2, with the paper's sources and with ours.

python benchmarks/table2.py FOLDER [--only cora,pubmed] [--sources paper] [--methods quorum,cvl]

Each seed has its own holdout of 0.25 and its own sources. Rows marked "oracle" take the source that
the truth shows to be best, as the paper does.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd
import yaml
from common import Run, parser_of, print_table

from labelquorum.baselines.methods import COMPARED
from labelquorum.cli import PACKAGED_CONF
from labelquorum.evaluation.comparison import compare_methods
from labelquorum.evaluation.metrics import score_sources
from labelquorum.parameters import Parameters

CLASSES = {"amazon_reviews": 2, "stl10": 10}
PAPER = pd.read_csv(Path(__file__).with_name("table2_published.csv"), index_col=["data", "method"])
PAPER_SETTINGS = PACKAGED_CONF / "paper/parameters.yml"
METHODS = [
    *COMPARED,
    "quorum with the paper's settings",
    "peer_loss with oracle",
    "cal with oracle",
]


def measure(folder, name, sources, seed, methods):
    more = {"classes": CLASSES[name]} if name in CLASSES else {}
    run = Run.of(folder, name, seed, sources=sources, seeds=1, **more)
    scores = score_sources(run.quorum.trusted, run.truth, named=False)
    best = max(scores, key=lambda source: scores[source]["accuracy"])
    published = Parameters(**yaml.safe_load(PAPER_SETTINGS.read_text()))
    variants = {
        "the paper's settings": {"idnc": published.idnc, "ccnc": published.ccnc},
        "oracle": {"ccnc": replace(run.options.ccnc, source=best)},
        "": {},
    }
    for method in methods:
        plain, _, variant = method.partition(" with ")
        parameters = run.options.model_copy(update=variants[variant] | {"methods": [plain]})
        (row,) = compare_methods(run.fit.variant(parameters), run.truth)
        yield {"sources": sources, "data": name} | row | {"method": method}


def main():
    parser = parser_of(__doc__, seeds=3)
    parser.add_argument("--sources", default="default,paper")
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--csv", type=Path, default=Path("table2.csv"))
    args, rows = parser.parse_args(), []
    names = args.only or [n for n in PAPER.index.unique("data") if (args.folder / n).is_dir()]
    for sources, name, seed in product(args.sources.split(","), names, range(args.seeds)):
        rows += measure(args.folder, name, sources, seed, args.methods.split(","))
        runs = pd.DataFrame(rows).groupby(["sources", "data", "method"], sort=False)
        table = 100 * runs[["accuracy", "nmi"]].mean()
        table = table.join(PAPER, on=["data", "method"], rsuffix=" in the paper")
        table.round(1).to_csv(args.csv)  # so a run that is stopped keeps what it has
    print_table(table["accuracy"].unstack("data", sort=False))


if __name__ == "__main__":
    main()
