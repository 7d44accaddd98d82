"""Kedro's project settings."""

import os

from labelquorum.project.hooks import RUN_HOOKS
from labelquorum.project.session import Configuration, Session
from labelquorum.project.tracking import Tracking

CONF_SOURCE = os.environ.get("LABELQUORUM_CONF", "conf")
CONFIG_LOADER_CLASS = Configuration
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "merge_strategy": {"parameters": "soft", "mlflow": "soft"},
}
SESSION_CLASS = Session
HOOKS = (RUN_HOOKS, Tracking())
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro_mlflow")  # `Tracking` stands in for its hook
