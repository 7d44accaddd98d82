"""Progress bars, and the summary that ends a run."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from labelquorum.evaluation.comparison import summary
from labelquorum.reporting.headlines import headlines
from labelquorum.reporting.ranking import Ranking
from labelquorum.reporting.tables import display_names
from labelquorum.reporting.wording import counted, percent
from labelquorum.uncertainty.acceptance import explain_acceptance
from labelquorum.uncertainty.prediction import explain

BEST_SOURCES, WORST_SOURCES, LARGEST_CLASSES = 8, 4, 12  # that a summary lists
LOG_EVERY = 10  # seconds between lines of progress where no terminal shows a bar


def show_progress(steps: Sequence[Any], description: str) -> Iterator[Any]:
    console = Console(stderr=True, markup=False, highlight=False)
    if console.is_terminal:
        yield from track(steps, f"  {description}", console=console, transient=True)
        return
    last = time.monotonic()
    for done, step in enumerate(steps):
        if time.monotonic() - last > LOG_EVERY:
            console.print(f"  {description}: {done / len(steps):.0%}")
            last = time.monotonic()
        yield step


def show_summary(
    classes: pd.DataFrame, sources: pd.DataFrame, review: pd.DataFrame, metrics: dict[str, Any]
) -> None:
    """Print what a fit found. The headlines come last, where a terminal keeps them in sight."""
    out, ranking = metrics["run"]["parameters"]["out"], Ranking.of(sources, metrics)
    _print(*metrics["input"])
    _print(*(t for t in (_titles_table(classes), _sources_table(ranking, metrics)) if t.rows))
    _print(*filter(None, [ranking.extremes()]))
    _print(
        f"Labelled {counted(classes['items'].sum(), 'item')} in "
        f"{counted((classes['items'] > 0).sum(), 'class')}, "
        f"in {sum(metrics['seconds'].values()):.1f} s on the {metrics['kernel']} kernel."
    )
    _print(*explain(metrics["guarantee"]), "")
    for headline in headlines(metrics, classes, review, out):
        _print(Text.assemble(f"{headline.question} ", (f"{headline.answer}.", "bold")))
        _print(*(f"  {line}" for line in headline.details))
    _print("", f"Results: {out.rstrip('/')}/latest")


def _titles_table(classes: pd.DataFrame) -> Table:
    """Return a row for each of the largest classes that have a title beside their label."""
    table, classes = _table("class", ["items"]), classes.assign(name=display_names(classes))
    titled = classes[classes["name"] != classes["label"]]
    for name, size in titled.nlargest(LARGEST_CLASSES, "items")[["name", "items"]].to_numpy():
        table.add_row(Text(_printable(name)), f"{size:,}")
    if len(titled) > LARGEST_CLASSES:
        table.add_row(f"and {len(titled) - LARGEST_CLASSES:,} more")
    return table


def _sources_table(ranking: Ranking, metrics: dict[str, Any]) -> Table:
    """Return a row for the best and the worst sources and, if there is a truth, for the results."""
    table, sources = _table("source", ["votes", ranking.measure]), ranking.table

    def add_sources(some: pd.DataFrame) -> None:
        for row in some.itertuples():
            score = percent(row.score, 1) if pd.isna(row.dropped) else "left out"
            table.add_row(Text(_printable(str(row.source))), f"{row.votes:,}", score)

    def add_result(name: str, scores: dict[str, float], style: str | None = None) -> None:
        table.add_row(name, "", percent(scores["accuracy"], 1), style=style)

    if len(sources) <= BEST_SOURCES + WORST_SOURCES:
        add_sources(sources)
    else:
        worst = sources[sources["ranked"]].iloc[BEST_SOURCES:].tail(WORST_SOURCES)
        add_sources(sources.head(BEST_SOURCES))
        table.add_row(f"({len(sources) - BEST_SOURCES - len(worst):,} more)")
        add_sources(worst)
    fitted = metrics.get("fitted", {})
    if ranking.measure != "accuracy":
        return table
    add_result("majority vote", fitted["majority_vote"])
    if fitted["result_where_voted"]["accuracy"] != fitted["result"]["accuracy"]:
        add_result("result, voted items", fitted["result_where_voted"])  # as the vote is scored
    add_result("result, fitted items", fitted["result"], "bold")
    if metrics["scored_on"] == "held_out":
        add_result("result, held-out items", metrics, "bold")
    return table


def show_batch(metrics: dict[str, Any], folder: str) -> None:
    _print(*metrics.get("input", []))
    _print(f"Labelled {metrics['items']:,} items in {sum(metrics['seconds'].values()):.1f} s.")
    if "accuracy" in metrics:
        _print(f"Against the truth, {metrics['accuracy']:.1%} are right.")
    if "acceptance" in metrics:
        _print(*explain_acceptance(metrics["acceptance"]))
    drift = metrics["drift"]
    if drift:
        confidence = drift["confidence"]
        _print(
            f"Against the fitted data: class shares moved by {drift['class_shares']['moved']:.0%}, "
            f"mean confidence went from {confidence['fitted']:.0%} to {confidence['batch']:.0%}, "
            f"and {drift['distance']['far']:.0%} of the items lie far out (1% did)."
        )
    if drift and drift["drifted"]:
        drifted = ", ".join(drift["drifted"]).replace("_", " ")
        _print(f"The batch has DRIFTED in {drifted}: no guarantee holds for it.")
    if drift.get("new_groups"):
        _print(
            "These groups are new, or were far rarer in the fit:",
            _groups_table(drift["new_groups"]),
        )
    _print(*explain(metrics["guarantee"]), f"Results: {folder}")


def _groups_table(groups: list[dict[str, Any]]) -> Table:
    table = _table("what sets it apart", ["items", "mostly labelled", "for example"])
    for group in groups:
        cells = group["words"], f"{group['items']:,}", group["label"], group["ids"][0]
        table.add_row(*(Text(_printable(cell)) for cell in cells))
    return table


def show_comparison(rows: pd.DataFrame, folder: str) -> None:
    table = _table("method", ["accuracy", "NMI", "macro F1"])
    for cells in summary(rows).itertuples():
        table.add_row(*cells, style="bold" if cells[0] == "quorum" else None)
    _print(table)
    failures = rows.reindex(columns=["method", "failure"]).dropna().drop_duplicates()
    for method, failure in failures.values:
        _print(f"{method} did not run: {failure}")
    n_seeds = rows["seed"].nunique()
    seeds = f"{n_seeds} seeds" if n_seeds > 1 else "one seed"
    _print(f"In percent, over {seeds} of training. Results: {folder}")


def _table(first: str, headings: list[str]) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right")
    return table


def _print(*lines: str | Text | Table) -> None:
    """Print each line as it is. Rich would otherwise read markup in a user's text."""
    console = Console(markup=False, highlight=False, soft_wrap=True, emoji=False)
    for line in lines:
        console.print(_printable(line) if isinstance(line, str) else line)


def _printable(text: str) -> str:
    """Replace the control characters, with which a user's text could command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
