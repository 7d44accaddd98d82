"""Kedro's project settings."""

import logging
import os
import warnings

from labelquorum.hooks import RunHooks
from labelquorum.session import Configuration, Session

CONF_SOURCE = os.environ.get("LABELQUORUM_CONF", "conf")
CONFIG_LOADER_CLASS = Configuration
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "merge_strategy": {"parameters": "soft", "mlflow": "soft"},
}
SESSION_CLASS = Session
HOOKS = (RunHooks(),)
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry",)

# Notes that Kedro, its plugins and MLflow address to each other.
warnings.filterwarnings("ignore", "register_new_resolver")
logging.getLogger("mlflow").setLevel(logging.WARNING)
