import pytest
import torch

from labelquorum.ops import _kernel

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=[*_kernel.cpu_paths, pytest.param("cuda", marks=NO_GPU)])
def device(request):
    """Every instruction set that this processor has, and the GPU."""
    if request.param == "cuda":
        yield "cuda"
        return
    _kernel.use_cpu_path(request.param)
    yield "cpu"
    _kernel.use_cpu_path(_kernel.cpu_paths[0])
