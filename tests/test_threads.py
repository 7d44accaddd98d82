from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from labelquorum.common.threads import side_by_side


@pytest.fixture
def four_threads():
    usual = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(usual)


@pytest.mark.usefixtures("four_threads")
@pytest.mark.parametrize(("n_batches", "each"), [(1, 4), (2, 2), (9, 1)])
def test_batches_share_the_threads_and_give_them_back(n_batches, each):
    results = side_by_side(lambda k: (k, torch.get_num_threads()), range(n_batches))
    assert results == [(k, each) for k in range(n_batches)]
    with ThreadPoolExecutor() as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 4
