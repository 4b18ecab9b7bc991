import doctest

import numpy as np
import pytest
import torch

from tests.random_records import random_case
from tests.support import planted
from treepairs import HTD, pairwise
from treepairs.learning import htd as source


def test_the_example():
    assert doctest.testmod(source) == (0, 4)


@pytest.mark.parametrize("seed", range(8))
def test_it_is_pairwise(seed):
    records, fields = random_case(seed)
    htd = HTD(records, fields)
    np.testing.assert_allclose(htd(records).detach(), pairwise(records, fields=fields), 1e-6)
    with torch.no_grad():
        htd.theta += 0.3
        np.testing.assert_array_equal(htd(records[:3], records), pairwise(records[:3], records, htd.fields()))


@pytest.mark.filterwarnings("ignore:Input #0 requires gradient")
def test_against_torch_s_own_finite_differences():
    records = planted(8)
    htd = HTD(records, {"items": {"beta": 0.3}}, "wasserstein")
    block = htd.prepare(records)

    def distances(theta):
        return torch.func.functional_call(htd, {"theta": theta}, (block,)).double()

    assert torch.autograd.gradcheck(distances, (htd.theta.detach().requires_grad_(),), eps=1e-2, atol=1e-3)


def test_an_ordinary_training_loop():
    records = planted(60)
    htd = HTD(records)
    block, optimizer = htd.prepare(records), torch.optim.Adam(htd.parameters(), 0.2)
    same = torch.tensor([[a["label"] == b["label"] for a in records] for b in records])
    for _ in range(20):
        optimizer.zero_grad()
        distances = htd(block)
        (distances[same].mean() / distances.mean()).backward()
        optimizer.step()
    assert htd.fields()["signal"]["weight"] > 10 * htd.fields()["noise0"]["weight"]
    (other := HTD(records)).load_state_dict(htd.state_dict())
    assert other.fields() == htd.fields()
