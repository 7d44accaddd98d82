import re
import subprocess
import sys
from pathlib import Path

import pytest

from labelquorum.errors import InputError
from labelquorum.parameters import Parameters, parse_parameters

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"clases": 3}, "unknown parameter 'clases' (did you mean 'classes'?)"),
        ({"idnc": {"betta": 1}}, "did you mean 'idnc.beta'"),
        ({"idnc": {"beta": 2}}, "beta must be from 0 to 1"),
        ({"ccnc": {"batch_size": "big"}}, "ccnc.batch_size='big'"),
        ({"ccnc": {"tau": float("inf")}}, "finite"),
        ({"ccnc": {"weighting": "cubed"}}, "'squared'"),
        ({"holdout": 25}, "holdout=25"),
        ({"seed": -1}, "seed=-1"),
        ({"classes": 1}, "a count from 2"),
        ({"classes": 2.5}, "a count from 2"),
        ({"classes": "a++b"}, "a count from 2"),
        ({"sources": "kmeans+spectrl"}, "did you mean 'spectral'"),
        ({"sources": "no.such:function"}, "cannot be imported"),
        ({"device": "gpu"}, "device='gpu'"),
        ({"method": "other"}, "'quorum'"),
    ],
)
def test_a_bad_parameter_is_one_line(values, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        parse_parameters(values)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("given", "meant"),
    [("7", 7), ("a+b c", ["a", "b c"]), ([0, 1], ["0", "1"]), ("a+b.csv", "a+b.csv")],
)
def test_classes(given, meant):
    parameters = parse_parameters({"classes": given})
    assert parameters.classes == meant
    assert parse_parameters(parameters.model_dump()) == parameters


def test_the_manual_lists_every_parameter_and_each_setting_with_its_default():
    manual = (ROOT / "docs/parameters.md").read_text()
    for name, default in Parameters().model_dump().items():
        if not isinstance(default, dict):
            assert f"| `{name}` |" in manual
            continue
        section = manual.split(f"## `{name}`")[1].split("\n## ")[0]
        for setting, value in default.items():
            assert f"| `{setting}` | {str(value).lower()} |" in section


def test_importing_the_package_turns_usage_reporting_off_and_loads_nothing_heavy():
    script = (
        "import os, sys, labelquorum\n"
        "assert 'torch' not in sys.modules\n"
        "print(*(os.environ[f'{n}_DISABLE_TELEMETRY'] for n in ('KEDRO', 'MLFLOW', 'HF_HUB')))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-S", "-c", script], cwd=ROOT / "src", env={}, text=True
    )
    assert printed == "1 true 1\n"
