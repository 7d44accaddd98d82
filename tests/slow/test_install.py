import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from labelquorum.ops import _kernel

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
BUILT = [".*cache", ".venv", ".git", "build", "dist", "*.so", "*.egg-info", "mlruns", "mlflow.db"]


def test_an_sdist_installs_in_a_clean_environment_without_nvcc_and_does_the_main_job(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    results = ["0[1-8]_*", "runs", "latest", "stages"]
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(*BUILT, *results))
    (source / "conf/local/credentials.yml").write_text("secret: 1\n")
    subprocess.run([sys.executable, "-m", "build", "--sdist", "-o", tmp_path, source], check=True)
    shutil.rmtree(source)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {Path(name).name for name in archive.getnames()}
    assert {"LICENSE", "py.typed"} <= names
    assert "credentials.yml" not in names

    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    clean["CUDA_HOME"] = str(tmp_path / "nowhere")
    install = [environment / "bin/pip", "install", "--quiet", "--no-compile"]
    run = [environment / "bin/labelquorum", "run", "sample:digits", "--out", "out"]
    for command in (
        [sys.executable, "-m", "venv", environment],
        [*install, "--constraint", ROOT / "constraints.txt", sdist],
        [*run, "--holdout", "0.25"],
    ):
        subprocess.run(command, cwd=tmp_path, env=clean, check=True)
    shutil.rmtree(environment)
    assert json.loads((tmp_path / "out/latest/metrics.json").read_text())["accuracy"] > 0.8


@pytest.fixture
def source(tmp_path):
    """Stand-ins for the sources, as the real ones take minutes."""
    source = tmp_path / "a folder"
    for folder in ("csrc", "labelquorum/ops"):
        (source / folder).mkdir(parents=True)
    shutil.copy(ROOT / "setup.py", source)
    (source / "csrc/stages.h").write_text("")
    (source / "csrc/cpu.cpp").write_text('#include "stages.h"\nvoid LQ_ENTRY() {}\n')
    (source / "csrc/module.cpp").write_text("void module() {}\n")
    return source


def test_a_toolkit_that_cannot_build_does_not_block_the_install(source, tmp_path):
    (source / "csrc/cuda.cu").write_text("")
    (tmp_path / "cuda/bin").mkdir(parents=True)
    (tmp_path / "cuda/bin/nvcc").symlink_to(shutil.which("false"))
    output = subprocess.check_output(
        [sys.executable, "setup.py", "build_ext", "--inplace"],
        cwd=source,
        env=os.environ | {"CUDA_HOME": str(tmp_path / "cuda")},
        text=True,
        stderr=subprocess.STDOUT,
    )
    assert "for CPUs alone" in output
    assert list(source.glob("labelquorum/ops/_kernel*"))


def test_a_rebuild_compiles_only_what_changed(source, tmp_path):
    def compiled():
        output = subprocess.check_output(
            [sys.executable, "setup.py", "build_ext", "--inplace"],
            cwd=source,
            env=os.environ | {"CUDA_HOME": str(tmp_path / "nowhere")},
            text=True,
        )
        return set(re.findall(r"-c \S+/(\S+)", output))

    assert compiled() == {"cpu.cpp", "module.cpp"}
    assert compiled() == set()
    (source / "csrc/stages.h").write_text("// changed\n")
    assert compiled() == {"cpu.cpp"}
    (source / "csrc/module.cpp").write_text("void changed() {}\n")
    assert compiled() == {"module.cpp"}
    (library,) = source.glob("labelquorum/ops/_kernel*")
    assert b"changed" in library.read_bytes()


def test_the_kernel_does_not_link_torch():
    linked = subprocess.check_output(["ldd", _kernel.__file__], text=True)
    libraries = [line.split()[0] for line in linked.splitlines()]
    assert "libc.so.6" in libraries
    assert not [name for name in libraries if name.startswith(("libtorch", "libc10"))]
