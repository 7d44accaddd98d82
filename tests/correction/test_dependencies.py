import subprocess
import sys

SCRIPT = """
import sys
for name in "kedro mlflow pydantic rich yaml click safetensors PIL matplotlib transformers".split():
    sys.modules[name] = None
import labelquorum.ops.reference
from labelquorum.baselines import methods
from labelquorum.correction import idnc
"""


def test_kernel_and_correction_need_only_the_numerical_stack():
    finished = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
