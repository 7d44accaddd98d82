"""What happens around the nodes: versions, timing, progress and publishing."""

import logging
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.io import AbstractVersionedDataset, Version
from kedro.pipeline import Node, Pipeline

from labelquorum.common import cluster, progress
from labelquorum.errors import InputError, hide_secrets, refuse
from labelquorum.pipeline_registry import STAGES, register_pipelines
from labelquorum.project import tracking
from labelquorum.project.identity import changed_settings, identify, recorded_parameters
from labelquorum.reporting import console
from labelquorum.reporting.report import with_heading
from labelquorum.storage import remote
from labelquorum.storage.filled_in import FILLED_IN
from labelquorum.storage.prune import prune_local
from labelquorum.storage.remote import is_remote
from labelquorum.storage.runs import Runs

log = logging.getLogger(__name__)

RESULTS = ["labels", "sources", "confusions", "classes", "review", "review_sheet", "model"]
OPTIONAL = ["labelled_original", "labelled_batch", "batch_review"]  # folders that may be empty


class RunHooks:
    def __init__(self) -> None:
        self.held = ExitStack()  # the session closes it, after the MLflow run has ended

    @hook_impl(trylast=True)  # after the MLflow run has started
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> None:
        self.runs, self.run = Runs(catalog.load("params:out")), run_params["run_id"]
        self.held.callback(remote.release)
        if {"batch_labels", "comparison"} & pipeline.all_outputs() and self.runs.latest("model"):
            raise InputError(f"{self.runs.out} holds a fitted run: choose another out")
        self.runs.check()
        self.finished = False
        self.held.callback(self._prune_working_folder)
        self.held.enter_context(self.runs.locked())
        self.held.enter_context(tracking.marking_killed_runs(self.runs.folder / ".running"))
        scheduler, device = catalog.load("params:scheduler"), catalog.load("params:device")
        self.held.enter_context(cluster.connected(scheduler, device))
        asked = run_params["load_versions"] or {}
        self._pin_versions(asked, pipeline, catalog)
        self.identity = self._identify(asked, pipeline, catalog)
        tracking.log_start(self.identity, run_params["pipeline_names"])
        self.seconds: dict[str, float] = defaultdict(float)
        self.reused: list[str] = []
        self.clock, self.stage = time.perf_counter(), ""
        progress.reporter = console.show_progress
        self.held.callback(setattr, progress, "reporter", None)

    def _pin_versions(self, asked: dict[str, str], pipeline: Pipeline, catalog: Any) -> None:
        """Choose the version of each input. Kedro would take the newest, even of a failed run."""
        whole = register_pipelines()["__default__"]
        names = {node.name for node in pipeline.nodes} & {node.name for node in whole.nodes}
        versions = {}
        if names:
            earlier = self.runs.versions(next(iter(asked.values()), None))
            earlier |= {name: self.runs.versions(run).get(name, run) for name, run in asked.items()}
            current = whole.all_outputs() - whole.from_nodes(*names).all_outputs()
            versions = {name: version for name, version in earlier.items() if name in current}
        versions |= dict.fromkeys(sorted(pipeline.all_outputs()), self.run)
        missing = {name for name in pipeline.inputs() if not name.startswith("params:")}
        refuse(
            sorted(missing - set(versions)),
            self.runs.out,
            "no earlier run made these inputs",
            "Run the whole pipeline once, also if an older LabelQuorum wrote this folder.",
        )
        self.pinned = [n for n in versions if isinstance(catalog.get(n), AbstractVersionedDataset)]
        for name in self.pinned:
            catalog[name]._version = Version(load=versions[name], save=self.run)

    def _identify(self, asked: dict[str, str], pipeline: Pipeline, catalog: Any) -> dict[str, Any]:
        parameters, earlier = catalog.load("parameters"), {}
        used = {name.removeprefix("params:") for name in pipeline.inputs()} | {"out"}
        if used - set(parameters):  # it takes some results from an earlier run
            run = next(iter(asked.values()), self.runs.finished()[-1])
            earlier = recorded_parameters(self.runs.folder / "runs" / run)
        own = {name: value for name, value in parameters.items() if name in used}
        return identify(self.run, own, earlier)

    def on_node(self, node: Node, reused: bool) -> None:
        self._lap()
        self.stage = min(node.tags, default="other")
        if reused and node.name in node.tags:
            log.info("Stage %s is reused", node.name)
            self.reused.append(node.name)

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        self.on_node(node, reused=False)
        if node.name in node.tags:
            log.info("Stage %s", node.name)

    def _lap(self) -> None:
        """Add the time since the last call to the current stage."""
        now = time.perf_counter()
        if self.stage:
            self.seconds[self.stage] += now - self.clock
        self.clock = now

    @hook_impl(tryfirst=True)  # before the MLflow run ends
    def after_pipeline_run(self, pipeline: Pipeline, catalog: Any) -> None:
        """Put the results in place, and only then tell the tracking server of them."""
        self._lap()
        order = [*STAGES, *self.seconds]
        times = {
            "seconds": {s: round(self.seconds[s], 3) for s in order if s in self.seconds},
            "reused": self.reused,
        }
        versions = {name: catalog[name]._version.load for name in self.pinned}
        latest = hide_secrets(f"{self.runs.out.rstrip('/')}/latest")
        made = pipeline.all_outputs()

        def publish(results: list[str], metrics: dict[str, Any], *more: Path) -> Path:
            paths = list(more)
            for name in results:
                path = Path(catalog[name]._get_load_path())
                paths += path.glob("*") if name in OPTIONAL else [path]
            named = {path.name.removeprefix("batch_"): path for path in paths}
            folder = self.runs.finish(self.run, versions, named, metrics | {"run": self.identity})
            if (folder / FILLED_IN).exists():
                log.info("What was filled in after earlier runs is in %s/%s.", latest, FILLED_IN)
            return folder

        if "batch_scores" in made:
            metrics = catalog.load("batch_scores") | times
            folder = publish(["batch_labels", "labelled_batch", "batch_review"], metrics)
            console.show_batch(metrics, latest)
            tracking.log_batch(metrics, folder)
        elif "comparison" in made:
            rows, folder = catalog.load("comparison"), publish(["comparison"], times)
            console.show_comparison(rows, latest)
            tracking.log_comparison(rows, folder)
        elif "report" in made and {"labelled_original", "review_sheet"} <= set(versions):
            training = catalog.load("training")
            metrics = catalog.load("scores") | times | {"kernel": training["kernel"]}
            folder = publish(
                [*RESULTS, "given", "labelled_original"], metrics, self._report(catalog)
            )
            classes, sources, review = map(catalog.load, ("classes", "sources", "review"))
            console.show_summary(classes, sources, review, metrics | {"run": self.identity})
            curves = {stage: catalog.load(f"{stage}_curves") for stage in ("idnc", "ccnc")}
            metrics |= {"gamma": training["gamma"]}
            tracking.log_fit(metrics, sources, curves, folder, catalog.load("parameters"))
        else:
            self.runs.finish(self.run, versions, {}, None)
            tracking.log_metrics(times)
            log.info(
                "Saved version %s. It stops short of the results, so latest is unchanged.", self.run
            )
        self.finished = True

    def _report(self, catalog: Any) -> Path:
        """Return a file, which lasts as long as the run, of the report with this run's heading."""
        path = Path(self.held.enter_context(tempfile.TemporaryDirectory())) / "report.html"
        settings = changed_settings(self.identity["parameters"])
        path.write_text(with_heading(catalog.load("report"), self.identity, settings), "utf-8")
        return path

    def _prune_working_folder(self) -> None:
        """Prune the working folder of a remote `out`, which only serves the next run."""
        if self.finished and is_remote(self.runs.out):
            with suppress(InputError):
                prune_local(self.runs, keep=1)


RUN_HOOKS = RunHooks()
