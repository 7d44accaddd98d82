import pytest
import torch

from labelquorum.errors import InputError
from labelquorum.nn import devices, self_check
from labelquorum.nn.devices import resolve_device, training_device


@pytest.fixture(autouse=True)
def _forget_earlier_checks():
    devices._tried.cache_clear()
    yield
    devices._tried.cache_clear()


@pytest.fixture
def _a_gpu_that_pytorch_can_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_check_pytorch", lambda _: None)


@pytest.mark.usefixtures("_a_gpu_that_pytorch_can_use")
def test_without_a_cuda_kernel_encoders_keep_the_gpu_and_training_says_why(monkeypatch, caplog):
    monkeypatch.setattr(self_check._kernel, "has_cuda", False)
    assert (resolve_device("auto"), resolve_device("cuda:1")) == ("cuda", "cuda:1")
    assert [training_device("auto"), training_device("auto")] == ["cpu", "cpu"]
    assert caplog.text.count("built without CUDA") == 1
    with pytest.raises(InputError, match=r"device=cuda: .* built without CUDA"):
        training_device("cuda")


def test_without_a_gpu_auto_is_quiet_and_cuda_is_refused(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert (resolve_device("auto"), training_device("auto"), caplog.text) == ("cpu", "cpu", "")
    with pytest.raises(InputError, match="needs a GPU"):
        resolve_device("cuda")


def test_the_self_check_sees_a_wrong_kernel(monkeypatch):
    right = self_check.gumbel_peer_loss
    monkeypatch.setattr(self_check, "gumbel_peer_loss", lambda *a, **k: 1.01 * right(*a, **k))
    with pytest.raises(RuntimeError, match="the kernel gives a wrong loss"):
        self_check.check_training("cpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_auto_trains_on_a_working_gpu_and_a_missing_card_is_refused():
    assert training_device("auto") == "cuda"
    with pytest.raises(InputError, match="device=cuda:99"):
        resolve_device("cuda:99")
