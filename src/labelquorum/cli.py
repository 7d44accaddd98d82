"""The `labelquorum` command: a thin front for the Kedro pipelines, for use in any folder."""

import atexit
import gc
import logging
import os
import re
import subprocess
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

cli = click.Group()  # Kedro looks here for commands that replace its own; there are none

PACKAGED_CONF = Path(__file__).parent / "conf"
FLAGS = {
    "out": "The folder or URL for the results.",
    "model": "A run's out folder or URL, or an MLflow URI such as models:/name@alias.",
    "classes": "A count, auto, names joined by commas, or a table with name and description.",
    "other": "The name of a class for the items that fit no other.",
    "seed": "Fixes the holdout, the sources and the training.  [default: 0]",
    "holdout": "Share of the items kept out of fitting.  [default: 0]",
    "features": "A .npy or .npz file with a row per item, used instead of an encoder.",
    "encoder": "A pretrained model's name or folder, simclr or dgi.",
    "sources": "Sources to run, such as default,llm:MODEL.  [default: default]",
    "method": "quorum, or a baseline such as majority_vote.  [default: quorum]",
    "methods": "Methods to compare, joined by commas.  [default: all]",
    "seeds": "How many seeds each method gets.  [default: 3]",
    "id": "The column of ids.",
    "text": "A column of text. May be repeated.",
    "sheet": "The sheet of an xlsx file.",
    "votes": "Columns or files of votes, joined by commas. May be repeated.",
    "gold": "Trusted labels: a column, a file or an out folder. May be repeated.",
    "candidates": "A file of labels that say: one of these.",
    "coverage": "The share of label sets that hold the true label.  [default: 0.9]",
    "accept": "Mark the labels that can be used unseen, so that this share of them is right.",
    "review": "How many rows the next review holds.",
    "truth": "A column or a file of answers, which only score.",
    "rules": "A YAML file of keyword and regex rules.",
    "device": "auto, cpu or cuda.  [default: auto]",
    "scheduler": "A Dask scheduler's address, on whose workers to encode and score.",
}
LISTS = ("text", "votes", "gold", "classes", "sources", "methods")  # repeating one adds to it
SINGLE_INPUTS = ("features", "candidates", "truth", "rules")  # repeating one would drop a file
READING = "out features id text sheet votes coverage truth device scheduler"
FITTING = f"{READING} classes other seed holdout encoder sources gold candidates rules"
conf_source_option = click.option(
    "--conf-source",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    default=PACKAGED_CONF,
    help="A Kedro configuration folder, instead of the packaged one.",
)


def _pipeline_options(flags: str, required: str = "out") -> Callable[[Any], Any]:
    """Add DATA, the parameters in `flags`, and the options that every pipeline takes."""
    options = [click.argument("data")]
    options += [
        click.option(
            f"--{name}",
            help=help_,
            required=name in required.split(),
            multiple=name in LISTS + SINGLE_INPUTS,
        )
        for name, help_ in FLAGS.items()
        if name in flags.split()
    ]
    options += [
        click.option(
            "--params", multiple=True, metavar="KEY=VALUE,...", help="Any other parameters."
        ),
        click.option("--env", help="A Kedro environment, such as paper."),
        conf_source_option,
    ]
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def quiet_start() -> None:
    """Hide the notes that Kedro, its plugins and MLflow address to each other, and start sooner.

    The `kedro` command calls this as an entry point, before it loads the plugins.
    """
    notes = re.compile("register_new_resolver|Add type hints to the `predict`")
    logging.captureWarnings(True)  # MLflow overrides the `warnings` module's own filters
    logging.getLogger("py.warnings").addFilter(lambda record: not notes.search(record.getMessage()))
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    # Imports make a million objects that last. Searching them for cycles took a third of the start.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # its bindings would report what stays as leaks
        gc.freeze()


def use_project(conf_source: str) -> None:
    """Point Kedro at this project. It reads these variables when it is first imported."""
    quiet_start()
    os.environ["LABELQUORUM_CONF"] = conf_source
    os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(PACKAGED_CONF / "logging.yml"))


@click.group()
@click.version_option(package_name="labelquorum")
def main() -> None:
    """Good labels and a classifier from several unreliable label sources."""


@main.command()
@_pipeline_options(f"{FITTING} method accept review")
def run(**options: Any) -> None:
    """Label DATA: a folder of tables, one table, or a folder of images."""
    _run_pipeline("__default__", **options)


@main.command()
@_pipeline_options(f"{READING} model sources accept review", required="out model")
def score(**options: Any) -> None:
    """Label the batch DATA with a stored model, without refitting."""
    _run_pipeline("score", **options)


@main.command()
@_pipeline_options(f"{FITTING} methods seeds", required="")
def compare(params: tuple[str, ...], **options: Any) -> None:
    """Train several methods on DATA, and score each against its truth.

    Unless they are set, out is `comparison` and holdout 0.25.
    """
    _run_pipeline("compare", ("out=comparison,holdout=0.25", *params), **options)


@main.command()
@click.option("--out", help="The results to prune.")
@click.option(
    "--keep", default=3, show_default=True, type=click.IntRange(1), help="The newest runs to keep."
)
@click.option("--cache", is_flag=True, help="Empty the cache of embeddings.")
def prune(out: str | None, keep: int, cache: bool) -> None:
    """Remove old runs and what failed runs left, but never latest."""
    from labelquorum.errors import InputError
    from labelquorum.storage import prune as pruning

    if not out and not cache:
        raise click.UsageError("give --out, --cache or both")
    try:
        freed = (pruning.prune(out, keep) if out else 0) + (cache and pruning.prune_cache())
    except (InputError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Freed {freed / 1e6:,.1f} MB.")


def _flag_value(name: str, given: Any) -> Any:
    """Return the parameter that a flag sets, or None. One that may be repeated comes as a tuple."""
    from labelquorum.readers.formats import is_table

    if not isinstance(given, tuple):
        return given
    if name in SINGLE_INPUTS and len(given) > 1:
        raise click.UsageError(f"--{name} takes one value, and was given {len(given)}")
    if name in ("text", "votes", "gold"):  # a comma may be part of a column's name
        return list(given) or None
    if len(given) == 1 and (name in SINGLE_INPUTS or "," not in given[0] or is_table(given[0])):
        return given[0]
    return [part.strip() for value in given for part in value.split(",")] or None


def _run_pipeline(
    name: str,
    params: tuple[str, ...],
    env: str | None,
    conf_source: str,
    **flags: Any,
) -> None:
    use_project(conf_source)
    sys.path.append(str(Path.cwd()))  # for sources that are functions of the user's
    from kedro.framework.project import configure_project, settings
    from omegaconf import OmegaConf

    pairs = [pair.strip() for group in params for pair in group.split(",") if pair.strip()]
    bad = [pair for pair in pairs if "=" not in pair]
    if bad:
        raise click.ClickException(f"--params takes KEY=VALUE, not {bad[0]!r}. Join lists with +.")
    values: Any = OmegaConf.to_container(OmegaConf.from_dotlist(pairs))
    given = {name: _flag_value(name, value) for name, value in flags.items()}
    values |= {name: value for name, value in given.items() if value is not None}
    configure_project("labelquorum")
    with settings.SESSION_CLASS.create(
        project_path=Path.cwd(), env=env, conf_source=conf_source, runtime_params=values
    ) as session:
        session.run(pipeline_names=[name])


@main.command()
@click.option(
    "--out", default="data", show_default=True, help="The results that Kedro-Viz previews."
)
@click.option("--mlflow-port", default=5000, show_default=True)
@click.option("--viz-port", default=4141, show_default=True)
@conf_source_option
def ui(out: str, mlflow_port: int, viz_port: int, conf_source: str) -> None:
    """Serve the MLflow UI and Kedro-Viz on 127.0.0.1, until interrupted."""
    use_project(conf_source)
    from kedro_viz.server import run_server

    host = "127.0.0.1"
    command = [sys.executable, "-m", "mlflow", "ui", "--host", host, "--port", str(mlflow_port)]
    command += ["--workers", "1", "--backend-store-uri", "sqlite:///mlflow.db"]
    click.echo(f"MLflow:    http://{host}:{mlflow_port}\nKedro-Viz: http://{host}:{viz_port}")
    with subprocess.Popen(
        command, env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    ) as server:
        try:
            run_server(
                host,
                viz_port,
                project_path=str(Path.cwd()),
                package_name="labelquorum",
                extra_params={"out": out},
            )
        finally:
            server.terminate()
