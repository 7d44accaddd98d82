"""What happens around the nodes: versions, timing, progress, publishing and tracking."""

import logging
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.framework.project import pipelines
from kedro.io import Version
from kedro.pipeline import Node, Pipeline

from labelquorum import console, progress, tracking
from labelquorum.errors import refuse
from labelquorum.runs import Runs

log = logging.getLogger(__name__)

RESULTS = ["labels", "sources", "confusions", "classes", "review", "report", "model"]


class RunHooks:
    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> None:
        """Pin every dataset to one version.

        Left alone, Kedro loads the newest file: perhaps another run's, or half of a failed one's.
        """
        self.runs, self.run = Runs(Path(catalog.load("params:out"))), run_params["run_id"]
        self.runs.check()
        asked = run_params["load_versions"] or {}
        stale = (
            pipelines["__default__"]
            .from_nodes(*(node.name for node in pipeline.nodes))
            .all_outputs()
        )
        earlier = self.runs.versions(next(iter(asked.values()), None))
        earlier |= {name: self.runs.versions(run).get(name, run) for name, run in asked.items()}
        self.versions = {name: version for name, version in earlier.items() if name not in stale}
        self.versions |= dict.fromkeys(sorted(pipeline.all_outputs()), self.run)
        missing = {name for name in pipeline.inputs() if not name.startswith("params:")} - set(
            self.versions
        )
        refuse(
            sorted(missing),
            self.runs.out,
            "no earlier run made these inputs",
            "Run the stages before.",
        )
        for name, version in self.versions.items():
            catalog[name]._version = Version(load=version, save=self.run)

        self.seconds: dict[str, float] = defaultdict(float)
        self.clock, self.stage = time.perf_counter(), ""
        progress.reporter = console.show_progress

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        self._lap()
        if node.name in node.tags:
            log.info("Stage %s", node.name)
        (self.stage,) = node.tags

    def _lap(self) -> None:
        now = time.perf_counter()
        if self.stage:
            self.seconds[self.stage] += now - self.clock
        self.clock = now

    @hook_impl(tryfirst=True)  # before kedro-mlflow ends its run
    def after_pipeline_run(self, pipeline: Pipeline, catalog: Any) -> None:
        self._lap()
        progress.reporter = None
        seconds = {
            stage: round(spent, 3) for stage in pipelines if (spent := self.seconds.get(stage))
        }
        if "report" not in pipeline.all_outputs() or "labelled_original" not in self.versions:
            self.runs.finish(self.run, self.versions, [], None)
            tracking.log_metrics({"seconds": seconds})
            log.info(
                "Saved version %s. It stops short of the results, so latest is unchanged.", self.run
            )
            return

        def path(name: str) -> Path:
            return Path(catalog[name]._get_load_path())

        training = catalog.load("training")
        metrics = catalog.load("scores") | {"seconds": seconds, "kernel": training["kernel"]}
        results = [*map(path, RESULTS), *path("labelled_original").iterdir()]
        folder = self.runs.finish(self.run, self.versions, results, metrics)
        console.show_summary(
            catalog.load("labels"), catalog.load("sources"), metrics, self.runs.out / "latest"
        )
        tracking.log_metrics(metrics | {"gamma": training["gamma"]})
        tracking.log_curves({stage: catalog.load(f"{stage}_curves") for stage in ("idnc", "ccnc")})
        tracking.log_results(folder, catalog.load("parameters"))
