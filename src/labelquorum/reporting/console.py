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
from labelquorum.uncertainty.acceptance import explain_acceptance
from labelquorum.uncertainty.prediction import explain

MAX_SOURCES = 12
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
    classes: pd.DataFrame, sources: pd.DataFrame, metrics: dict[str, Any], folder: str
) -> None:
    _print(*map(_printable, metrics["input"]))
    table = _sources_table(sources, metrics)
    if table.rows:
        _print(table)
    _print(
        f"Labelled {classes['items'].sum():,} items in {(classes['items'] > 0).sum()} classes, "
        f"in {sum(metrics['seconds'].values()):.1f} s on the {metrics['kernel']} kernel."
    )
    if "estimated_accuracy" in metrics:
        right, margin = metrics["estimated_accuracy"], metrics["estimated_accuracy_margin"]
        _print(f"By the gold that calibrates, {right:.1%} are right, give or take {margin:.1%}.")
    agreement = metrics.get("agreement")
    if agreement:
        _print(f"It agrees with the majority vote on {agreement:.1%} of the voted items.")
    _print(*explain_acceptance(metrics["acceptance"]), *map(_printable, metrics["caveats"]))
    _print(*explain(metrics["guarantee"]), f"Results: {folder}")


def _sources_table(sources: pd.DataFrame, metrics: dict[str, Any]) -> Table:
    """Return a row for each of the widest sources and, if there is a truth, for the results."""
    fitted = metrics.get("fitted", {})
    headings = ["coverage", "gamma", "est. accuracy"]
    table = _table("source", [*headings, "accuracy"] if fitted else headings)
    blank = [""] * len(headings)

    def add(name: str, cells: list[str], scores: dict[str, float] | None, **style: Any) -> None:
        if fitted:
            cells = [*cells, _show((scores or {}).get("accuracy"), ".1%")]
        table.add_row(Text(_printable(name)), *cells, **style)

    shown = sources.nlargest(MAX_SOURCES, "coverage").sort_index()
    for row in shown.itertuples():
        gamma = _show(row.gamma, ".2f") if pd.isna(row.dropped) else "dropped"
        cells = [_show(row.coverage, ".0%"), gamma, _show(row.estimated_accuracy, ".1%")]
        add(str(row.source), cells, fitted.get("sources", {}).get(str(row.source)))
    if len(sources) > len(shown):
        add(f"and {len(sources) - len(shown)} more", blank, None)
    if not fitted:
        return table
    where_voted = fitted["result_where_voted"]
    if where_voted:
        add("majority vote", blank, fitted["majority_vote"])
        if where_voted["accuracy"] != fitted["result"]["accuracy"]:
            add("result, voted items", blank, where_voted)  # the vote is scored on these alone
    add("result, fitted items", blank, fitted["result"], style="bold")
    if metrics["scored_on"] == "held_out":
        add("result, held-out items", blank, metrics, style="bold")
    return table


def show_batch(metrics: dict[str, Any], folder: str) -> None:
    _print(*map(_printable, metrics.get("input", [])))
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
    _print(*map(_printable, drift.get("notes", [])))
    _print(*explain(metrics["guarantee"]), f"Results: {folder}")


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


def _print(*lines: str | Table) -> None:
    """Print each line as it is. Rich would otherwise read markup in a user's text."""
    console = Console(markup=False, highlight=False, soft_wrap=True, emoji=False)
    for line in lines:
        console.print(line)


def _printable(text: str) -> str:
    """Replace the control characters, with which a user's text could command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _show(value: Any, style: str) -> str:
    return "" if pd.isna(value) else format(value, style)
