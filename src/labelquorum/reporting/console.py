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
    fitted = metrics.get("fitted", {})
    table = Table("source", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ["coverage", "gamma", "est. accuracy", *["accuracy"] * bool(fitted)]:
        table.add_column(heading, justify="right")

    def add(name: str, cells: list[str], scores: dict[str, float] | None, **style: Any) -> None:
        accuracy = [_show((scores or {}).get("accuracy"), ".1%")] * bool(fitted)
        table.add_row(Text(_printable(name)), *cells, *accuracy, **style)

    shown = sources.nlargest(MAX_SOURCES, "coverage").sort_index()
    for row in shown.itertuples():
        gamma = _show(row.gamma, ".2f") if pd.isna(row.dropped) else "dropped"
        cells = [_show(row.coverage, ".0%"), gamma, _show(row.estimated_accuracy, ".1%")]
        add(str(row.source), cells, fitted.get("sources", {}).get(str(row.source)))
    blank = [""] * 3
    if more := len(sources) - len(shown):
        add(f"and {more} more", blank, None)
    if fitted:
        if where_voted := fitted["result_where_voted"]:
            add("majority vote", blank, fitted["majority_vote"])
            if where_voted["accuracy"] != fitted["result"]["accuracy"]:
                add("result, voted items", blank, where_voted)  # the vote is scored on these alone
        add("result, fitted items", blank, fitted["result"], style="bold")
        if metrics["scored_on"] == "held_out":
            add("result, held-out items", blank, metrics, style="bold")

    console = Console(markup=False, highlight=False, soft_wrap=True, emoji=False)
    for note in metrics["input"]:
        console.print(_printable(note))
    if table.rows:
        console.print(table)
    console.print(
        f"Labelled {classes['items'].sum():,} items in {(classes['items'] > 0).sum()} classes, "
        f"in {sum(metrics['seconds'].values()):.1f} s on the {metrics['kernel']} kernel."
    )
    if "estimated_accuracy" in metrics:
        right, margin = metrics["estimated_accuracy"], metrics["estimated_accuracy_margin"]
        console.print(
            f"By the gold that calibrates, {right:.1%} are right, give or take {margin:.1%}."
        )
    if agreement := metrics.get("agreement"):
        console.print(f"It agrees with the majority vote on {agreement:.1%} of the voted items.")
    console.print(*explain(metrics["guarantee"]), sep="\n")
    console.print(f"Results: {folder}")


def show_batch(metrics: dict[str, Any], folder: str) -> None:
    lines = [f"Labelled {metrics['items']:,} items in {sum(metrics['seconds'].values()):.1f} s."]
    if "accuracy" in metrics:
        lines.append(f"Against the truth, {metrics['accuracy']:.1%} are right.")
    if drift := metrics["drift"]:
        confidence = drift["confidence"]
        lines.append(
            f"Against the fitted data: class shares moved by {drift['class_shares']['moved']:.0%}, "
            f"mean confidence went from {confidence['fitted']:.0%} to {confidence['batch']:.0%}, "
            f"and {drift['distance']['far']:.0%} of the items lie far out (1% did)."
        )
        if drifted := ", ".join(drift["drifted"]).replace("_", " "):
            lines.append(f"The batch has DRIFTED in {drifted}: its labels and sets are less sure.")
    lines += [*explain(metrics["guarantee"]), f"Results: {folder}"]
    Console(markup=False, highlight=False, soft_wrap=True, emoji=False).print(*lines, sep="\n")


def show_comparison(rows: pd.DataFrame, folder: str) -> None:
    table = Table("method", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("accuracy", "NMI", "macro F1"):
        table.add_column(heading, justify="right")
    for cells in summary(rows).itertuples():
        table.add_row(*cells, style="bold" if cells[0] == "quorum" else None)
    console = Console(markup=False, highlight=False, soft_wrap=True, emoji=False)
    console.print(table)
    for method, failure in (
        rows.reindex(columns=["method", "failure"]).dropna().drop_duplicates().values
    ):
        console.print(f"{method} did not run: {failure}")
    seeds = f"{count} seeds" if (count := rows["seed"].nunique()) > 1 else "one seed"
    console.print(f"In percent, over {seeds} of training. Results: {folder}")


def _printable(text: str) -> str:
    """Replace the control characters, with which a user's text could command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _show(value: Any, style: str) -> str:
    return "" if pd.isna(value) else format(value, style)
