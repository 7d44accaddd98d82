import pytest
import torch
from torch.nn import functional as F

from labelquorum.nn.layers import nt_xent


@pytest.mark.parametrize("n_pairs", [1, 2, 33])
def test_nt_xent_is_the_cross_entropy_of_picking_the_twin(n_pairs):
    views = torch.randn(2 * n_pairs, 5, generator=torch.Generator().manual_seed(0))

    def plain(views):
        cosines = (F.normalize(views) @ F.normalize(views).T / 0.3).fill_diagonal_(-torch.inf)
        return F.cross_entropy(cosines, torch.arange(len(views)).roll(n_pairs))

    vjp = torch.autograd.functional.vjp
    torch.testing.assert_close(vjp(lambda x: nt_xent(x, 0.3), views), vjp(plain, views))
