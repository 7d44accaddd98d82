"""Runs the kernel's tests on csrc/cuda.cu, compiled for the CPU against emulated/cuda_runtime.h."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11
import pytest

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
RUN_TESTS = """
import sys, pytest, _kernel
sys.modules["labelquorum.ops._kernel"] = _kernel
sys.exit(pytest.main(sys.argv[1:]))
"""


def test_the_cuda_source_matches_the_reference(tmp_path):
    """The module's only CPU path is then the CUDA one."""
    headers = [HERE / "emulated", pybind11.get_include(), sysconfig.get_path("include")]
    command = ["c++", "-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing"]
    command += ["-fno-extern-tls-init"]  # or g++ asks for a constructor of the shared memory
    command += ["-Drun_cuda=run_portable", *(f"-I{folder}" for folder in headers)]
    command += ["-x", "c++", CSRC / "cuda.cu", CSRC / "module.cpp", "-o", tmp_path / "_kernel.so"]
    subprocess.run(command, check=True)

    chosen = [HERE / "test_gumbel_peer_loss.py", "-k", "portable", "-p", "no:cacheprovider"]
    finished = subprocess.run(
        [sys.executable, "-c", RUN_TESTS, *chosen, "-v"],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert finished.stdout.count("PASSED") > 100
