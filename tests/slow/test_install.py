import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_it_installs_without_nvcc_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    built = shutil.ignore_patterns(
        ".*cache",
        ".venv",
        ".git",
        "build",
        "*.so",
        "*.egg-info",
        "mlruns",
        "0[1-8]_*",
        "runs",
        "latest",
    )
    shutil.copytree(ROOT, source, symlinks=True, ignore=built)
    (source / "conf/local/credentials.yml").write_text("secret: 1\n")
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        site,
        source,
    ]
    subprocess.run(install, env=os.environ | {"CUDA_HOME": str(tmp_path / "nowhere")}, check=True)
    shutil.rmtree(source)
    assert not list(site.rglob("credentials.yml"))

    script = (
        "from labelquorum.ops import _kernel\n"
        f"assert _kernel.__file__.startswith({str(site)!r}) and not _kernel.has_cuda\n"
        "from labelquorum.cli import main\n"
        "main(['run', 'sample:digits', '--out', 'out', '--holdout', '0.25'])"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        check=True,
    )
    assert json.loads((tmp_path / "out/latest/metrics.json").read_text())["accuracy"] > 0.8


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_run(path, tmp_path):
    notebook = NotebookClient(
        nbformat.read(path, 4), resources={"metadata": {"path": tmp_path}}
    ).execute()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
