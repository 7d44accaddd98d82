"""Builds the kernel in csrc/ with ninja. All else about the package is in pyproject.toml."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()
# Not setuptools' own folder for objects, which pip deletes after an editable install.
BUILD = ROOT / "build" / f"kernel-{sysconfig.get_config_var('SOABI')}"
X86_PATHS = {"avx2": "-mavx2 -mfma -mprfchw", "avx512": "-mavx512f -mprfchw"}
GPU_CODE = [
    "arch=compute_75,code=sm_75",
    "arch=compute_80,code=sm_80",
    "arch=compute_90,code=[sm_90,compute_90]",  # the driver compiles this for newer cards
]

# The compilers list the headers that they read in $out.d, so ninja knows what a change touches.
RULES = """\
common = -std=c++17 -O3
rule cxx
  command = $cxx $common -fPIC -fvisibility=hidden $openmp $flags -MMD -MF $out.d -c $in -o $out
  depfile = $out.d
rule nvcc
  command = $nvcc $common -Xcompiler=-fPIC $flags -MMD -MF $out.d -c $in -o $out
  depfile = $out.d
rule link
  command = $cxx -shared $openmp $in -o $out $flags
"""


def find_cuda() -> Path | None:
    """The CUDA toolkit. `nvcc` on the PATH is not asked, as it may be a wrapper."""
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    return home if (home / "bin" / "nvcc").exists() else None


def quoted(path: Path | str) -> str:
    """A path as one word of a command in a ninja file."""
    return shlex.quote(str(path)).replace("$", "$$")


def build_file(pybind11_headers: str, cuda: Path | None) -> str:
    """The text of build.ninja, whose paths start from BUILD."""
    variables = {"cxx": os.environ.get("CXX", "c++"), "openmp": "-fopenmp"}
    module_flags = f"-I{pybind11_headers} -I{quoted(sysconfig.get_path('include'))}"
    link_flags = ""
    cpu_paths = {"portable": ""}
    objects = {}
    if sys.platform == "darwin":
        variables["openmp"] = ""  # Apple's compiler has none
        link_flags += " -undefined dynamic_lookup"
    if platform.machine() == "x86_64":
        cpu_paths |= X86_PATHS
        module_flags += " -DLQ_X86"
    if cuda:
        variables["nvcc"] = quoted(cuda / "bin" / "nvcc")
        objects["cuda.o"] = "nvcc", "cuda.cu", shlex.join(f"-gencode={code}" for code in GPU_CODE)
        module_flags += " -DLQ_CUDA"
        link_flags += f" -L{quoted(cuda / 'lib64')} -lcudart_static -ldl -lrt -lpthread"
    for name, flags in cpu_paths.items():
        objects[f"{name}.o"] = "cxx", "cpu.cpp", f"{flags} -DLQ_ENTRY=run_{name}"
    objects["module.o"] = "cxx", "module.cpp", module_flags

    lines = [f"{name} = {value}" for name, value in variables.items()]
    lines.append(RULES)
    for output, (rule, source, flags) in objects.items():
        lines += [f"build {output}: {rule} ../../csrc/{source}", f"  flags = {flags}"]
    lines += [f"build kernel.so: link {' '.join(objects)}", f"  flags = {link_flags}"]
    return "\n".join(lines) + "\n"


class BuildWithNinja(build_ext):
    def build_extension(self, extension: Extension) -> None:
        # pip installs pybind11 in a new place for each build, which would look like a change.
        headers = BUILD / f"pybind11-{pybind11.__version__}"
        if not headers.exists():
            shutil.copytree(pybind11.get_include(), headers)
        folders = [*os.get_exec_path(), sysconfig.get_path("scripts")]
        ninja = shutil.which("ninja", path=os.pathsep.join(folders))
        if ninja is None:
            raise SystemExit("The kernel is built with ninja: pip install ninja")

        def build(cuda: Path | None) -> bool:
            (BUILD / "build.ninja").write_text(build_file(headers.name, cuda))
            return subprocess.run([ninja, "-C", BUILD]).returncode == 0

        cuda = find_cuda()
        built = build(cuda)
        if cuda and not built:
            self.warn(f"the toolkit in {cuda} cannot build the kernel, so it is for CPUs alone")
            built = build(None)
        if not built:
            raise SystemExit("The kernel did not compile: it needs a C++17 compiler")
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / "kernel.so", target)


sources = sorted(f"csrc/{path.name}" for path in (ROOT / "csrc").iterdir())
setup(
    ext_modules=[Extension("labelquorum.ops._kernel", sources)],
    cmdclass={"build_ext": BuildWithNinja},
)
