"""MLflow: what a run logs, and its models. A server that goes down midway costs only the log."""

import fcntl
import logging
import os
import re
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from kedro.framework.hooks import hook_impl
from kedro.pipeline import Pipeline
from kedro_mlflow.framework.hooks import MlflowHook
from mlflow.entities import Metric

from labelquorum.errors import InputError, hide_secrets, one_line
from labelquorum.model import Model
from labelquorum.project.signature import input_example, signature
from labelquorum.storage.filled_in import FILLED_IN

log = logging.getLogger(__name__)

PACKAGE = Path(__file__).parents[1]
MAX_NAMES = 30  # sources or classes that each get a metric; the tables hold any number
# These would be of the held-out items in one run, and of the fitted ones in the next.
TRUTH_SCORES = ["accuracy", "nmi", "macro_f1", "calibration_error", "coverage", "accepted_accuracy"]
MAX_BATCH_ARTIFACT = 50 * 2**20  # bytes of a scored file that are worth a second copy
SERVED_WITH = [
    "mlflow",
    "fsspec",
    "icu4py",
    "narwhals",
    "numpy",
    "pandas",
    "pillow",
    "platformdirs",
]
SERVED_WITH += [
    "pyarrow",
    "pycld2",
    "pydantic",
    "python-calamine",
    "pyyaml",
    "regex",
    "safetensors",
]
SERVED_WITH += ["scikit-learn", "scikit-network", "scipy", "stopwordsiso", "torch"]
ENCODED_WITH = ["sentence-transformers", "transformers"]


class Tracking(MlflowHook):
    """kedro-mlflow's hook, but silent between the first node and the last."""

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> None:
        uri = mlflow.get_tracking_uri()
        if hide_secrets(uri) != uri:  # MLflow prints a link to each run that ends
            os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
        given = hide_secrets(str(run_params["runtime_params"] or ""))  # it becomes a tag
        super().before_pipeline_run(run_params | {"runtime_params": given}, pipeline, catalog)

    @hook_impl
    def before_node_run(self) -> None:
        pass

    @hook_impl
    def on_pipeline_error(self) -> None:
        """Leave it to the session to end the run, as that sees interrupts too."""

    @hook_impl
    def after_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> None:
        with despite_outage():
            if mlflow.active_run() or not self._is_mlflow_enabled:
                super().after_pipeline_run(run_params, pipeline, catalog)


@contextmanager
def despite_outage() -> Iterator[None]:
    """Turn a failure of MLflow into a warning, and end its run so that nothing more is sent."""
    try:
        yield
    except Exception as error:  # of the server, its database or its artifact store
        log.warning("MLflow's record of this run is incomplete: %s", one_line(error))
        with suppress(Exception):
            mlflow.end_run("FAILED")


def create_store(uri: str) -> None:
    """Create a missing SQLite store in one step, as one that a kill left half made is unusable."""
    path = Path(uri.removeprefix("sqlite:///"))
    if uri.startswith("sqlite:///") and "?" not in uri and not path.exists():
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            mlflow.MlflowClient(f"sqlite:///{draft}").search_experiments()
            with suppress(FileExistsError):  # another first run was quicker
                os.link(draft, path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def marking_killed_runs(folder: Path) -> Iterator[None]:
    """Hold a locked file in `folder`. A file that nobody locks is a killed run's: tell MLflow."""
    run = mlflow.active_run()
    if not run:
        yield
        return
    folder.mkdir(exist_ok=True)
    for left in folder.glob("[0-9a-f]" * 32):  # MLflow's run ids, and no file of the user's
        with suppress(OSError, mlflow.MlflowException), left.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            left.unlink()
            if mlflow.get_run(left.name).info.status == "RUNNING":
                mlflow.MlflowClient().set_terminated(left.name, "KILLED")
    hidden = folder / f".{run.info.run_id}"
    with hidden.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        own = hidden.rename(folder / run.info.run_id)
        try:
            yield
        finally:
            own.unlink(missing_ok=True)


def log_start(identity: Mapping[str, Any], pipelines: list[str] | None) -> None:
    """Log the run's parameters and, unless `mlflow.yml` names it, its name."""
    run = mlflow.active_run()
    if not run:
        return
    mlflow.log_params(dict(_flat(identity["parameters"])))
    pipelines = pipelines or ["__default__"]
    if run.info.run_name == "+".join(pipelines):
        parts = [identity["name"], *(name for name in pipelines if name != "__default__")]
        mlflow.set_tag("mlflow.runName", ", ".join(parts))


def log_metrics(metrics: Mapping[str, Any]) -> None:
    with despite_outage():
        if mlflow.active_run():
            pairs = _flat(_without_long_lists(metrics))
            mlflow.log_metrics({k: v for k, v in pairs if isinstance(v, int | float)})


def _without_long_lists(metrics: Mapping[str, Any]) -> dict[str, Any]:
    groups = {name: value for name, value in metrics.items() if isinstance(value, Mapping)}
    short = {name: group if len(group) <= MAX_NAMES else {} for name, group in groups.items()}
    return {**metrics} | {name: _without_long_lists(group) for name, group in short.items()}


def log_batch(metrics: Mapping[str, Any], folder: Path) -> None:
    log_metrics(metrics)
    with despite_outage():
        for path in folder.iterdir():
            is_small = path.is_file() and path.stat().st_size < MAX_BATCH_ARTIFACT
            if mlflow.active_run() and is_small:
                mlflow.log_artifact(str(path))


def log_comparison(rows: pd.DataFrame, folder: Path) -> None:
    """Log a nested run for each method and seed, and each method's means on the parent."""
    scores = rows.select_dtypes("float")
    log_batch(
        scores.groupby(rows["method"].str.replace(":", " ")).mean().dropna().to_dict("index"),
        folder,
    )
    with despite_outage():
        for row in rows.itertuples() if mlflow.active_run() else []:
            name, found = f"{row.method}, seed {row.seed}", scores.loc[row.Index].dropna()
            with mlflow.start_run(run_name=name, nested=True):
                mlflow.log_params({"method": row.method, "seed": row.seed})
                mlflow.log_metrics(found.to_dict())


def log_fit(
    metrics: Mapping[str, Any],
    sources: pd.DataFrame,
    curves: Mapping[str, pd.DataFrame],
    folder: Path,
    parameters: Mapping[str, Any],
) -> None:
    is_held_out = metrics.get("scored_on") == "held_out"
    shown = {k: v for k, v in metrics.items() if is_held_out or k not in TRUTH_SCORES}
    shown["acceptance"] = {k: metrics["acceptance"][k] for k in ("level", "accepted", "answers")}
    del shown["named"]
    log_metrics(shown)
    run = mlflow.active_run()
    if not run:
        return
    now = int(time.time() * 1000)
    points = [
        Metric(f"{stage}.{name}", value, now, step)
        for stage, table in curves.items()
        for name, step, value in table.itertuples(index=False)
    ]
    with despite_outage():
        mlflow.MlflowClient().log_batch(run.info.run_id, points)
        mlflow.log_table(_with_scores(sources, metrics), "sources.json")
        for path in folder.iterdir():
            if path.name != FILLED_IN:  # people's own files, which are not ours to send
                mlflow.log_artifact(str(path))
        uri = _log_model(folder / "model", parameters)
    name = parameters["register_as"]
    if name:  # it was asked for, so a schedule must hear that it failed
        if not mlflow.active_run():
            raise InputError(f"the results are written, but the model is not registered as {name}")
        registered = mlflow.register_model(uri, name)
        log.info("Registered as models:/%s/%s", name, registered.version)


def _with_scores(sources: pd.DataFrame, metrics: Mapping[str, Any]) -> pd.DataFrame:
    """Return a row for each source, with its weight and any scores against the truth."""
    scores = pd.DataFrame.from_dict(metrics.get("fitted", {}).get("sources", {}), "index")
    weights = [metrics["voices"].get(f"source {name}") for name in sources["source"]]
    table = sources.loc[:, ~sources.columns.str.startswith("accuracy_on_")].assign(weight=weights)
    return table.assign(**{name: table["source"].map(scores[name]) for name in scores})


def _log_model(folder: Path, parameters: Mapping[str, Any]) -> str:
    """Log the model with a copy of the package's Python code, and return its URI."""
    model = Model.load(folder)
    is_pretrained, example = model.featurizer.pretrained, input_example(model)
    requirements = []
    for library in SERVED_WITH + ENCODED_WITH if is_pretrained else SERVED_WITH:
        with suppress(PackageNotFoundError):
            requirements.append(f"{library}=={version(library).partition('+')[0]}")
    with tempfile.TemporaryDirectory() as temporary:
        code = f"{temporary}/code.zip"
        with zipfile.ZipFile(code, "w") as archive:
            for path in PACKAGE.rglob("*.py"):
                archive.write(path, path.relative_to(PACKAGE.parent))
        return mlflow.pyfunc.log_model(
            name="model",
            python_model=str(PACKAGE / "scoring/pyfunc.py"),
            artifacts={"model": str(folder), "code": code},
            model_config={name: parameters[name] for name in ("coverage", "per_class", "accept")},
            pip_requirements=requirements,
            signature=signature(model, example, accepts=parameters["accept"] is not None),
            input_example=example,
        ).model_uri


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{_key(name)}.")
        else:
            yield prefix + _key(name), value


def _key(name: str) -> str:
    """Make a name fit for a metric's key. One that has to change gets a hash, to stay distinct."""
    safe = re.sub(r"[^\w\- ]", "_", name)[:100]
    return safe if safe == name else f"{safe}_{zlib.crc32(name.encode()):08x}"
