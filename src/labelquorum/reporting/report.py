"""The report: one page that needs no network and runs no script."""

from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from labelquorum.data.items import Attributes
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Quorum, Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.evaluation.checks import Checks
from labelquorum.reporting.headlines import headlines
from labelquorum.reporting.item_map import ItemMap, colour_of
from labelquorum.reporting.page.classes import describe_classes, weakest
from labelquorum.reporting.page.examples import Examples, data_uri
from labelquorum.reporting.page.sources import agreement, busiest, corrections, describe_sources
from labelquorum.reporting.ranking import Ranking
from labelquorum.reporting.tables import display_names
from labelquorum.reporting.wording import counted, percent
from labelquorum.uncertainty.prediction import Prediction, explain
from labelquorum.verdict.calibrate import with_answers

HEADING = "<!-- run -->"  # its place in the page, before any text of the user's


def write_report(
    items: pd.DataFrame,
    attributes: Attributes,
    opinions: Opinions,
    embedding: Embedding,
    quorum: Quorum,
    corrected_votes: Votes,
    prediction: Prediction,
    truth: pd.DataFrame,
    sources: pd.DataFrame,
    confusions: pd.DataFrame,
    classes: pd.DataFrame,
    review: pd.DataFrame,
    scores: dict[str, Any],
    map_points: pd.DataFrame,
    **plots: bytes,
) -> str:
    """Return the page but for its heading, so that runs with the same results can share it."""
    everything, names = attributes.with_table(items), display_names(classes)
    opinions = opinions.renamed(classes["label"].tolist())
    checks = Checks.of(prediction.labels, opinions, truth["truth"].to_numpy(), everything.held_out)
    examples = Examples(
        everything, with_answers(prediction, opinions), opinions.answers >= 0, names
    )
    described = describe_classes(classes, examples, embedding, checks)
    ranking = Ranking.of(sources, scores)
    return _template("report.html").render(
        notes=scores["input"],
        scores=scores,
        names=names,
        n_items=len(items),
        named=opinions.named,
        headlines=headlines(scores, classes, review),
        item_map=ItemMap.of(map_points, names),
        checks=checks,
        classes=described,
        weakest=weakest(described),
        ranking=ranking,
        sources=describe_sources(ranking, confusions, opinions.votes.names),
        least_sure=examples.least_sure(np.arange(len(items))),
        overruled=examples.overruled(quorum.votes) if len(opinions.votes.item) else (0, []),
        guarantee=explain(scores["guarantee"]),
        is_calibrated=prediction.confidence.shape[1] > 1,
        agreement=agreement(busiest(quorum.trusted)),
        corrections=corrections(quorum.trusted, busiest(corrected_votes)),
        **{name: data_uri("png", content) for name, content in plots.items()},
    )


def with_heading(page: str, run: dict[str, Any], settings: dict[str, Any]) -> str:
    """Return the page with a heading that says which `run` it is, and with which `settings`."""
    return page.replace(HEADING, _template("run.html").render(run=run, settings=settings), 1)


def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("labelquorum.reporting", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "counted": counted, "colour": colour_of}
    environment.filters["number"] = "{:,.0f}".format
    return environment.get_template(name)
