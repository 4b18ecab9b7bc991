import pytest

from treepairs import InputError
from treepairs.runtime import capacity
from treepairs.runtime.gpus import Gpus

NONE = Gpus(lacking="there is no NVIDIA driver")
A, B = Gpus(2, "H100", "a"), Gpus(2, "H100", "b")


def choose(found, declaring=(), device="auto"):
    workers = {
        address: {
            "nthreads": 1,
            "memory_limit": 10**10,
            "resources": {"GPU": 1} if address in declaring else {},
        }
        for address in range(len(found))
    }
    chosen = capacity.choose_workers(workers, dict(enumerate(found)), device)
    return chosen.slots, chosen.gpu, chosen.placement


def test_which_workers_of_a_cluster_compute():
    assert choose([NONE, NONE]) == (2, "", {})
    assert choose([A, B]) == (2, "H100", {})
    assert choose([A, B, B], declaring=[0, 1]) == (2, "H100", {"resources": {"GPU": 1}})
    assert choose([A, NONE]) == (1, "H100", {"workers": [0]})
    assert choose([A, A, A]) == (1, "H100", {"workers": [2]})
    with pytest.raises(InputError, match="on some worker, but there is no NVIDIA driver"):
        choose([NONE], device="cuda")


@pytest.mark.parametrize(
    ("workers", "dask_cuda", "slots"), [(None, True, 2), (1, True, 1), (8, True, 2), (2, None, 1)]
)
def test_a_machine_has_a_worker_for_each_gpu(monkeypatch, workers, dask_cuda, slots):
    monkeypatch.setattr(capacity, "find_gpus", lambda: A)
    monkeypatch.setattr(capacity, "find_spec", lambda _: dask_cuda)
    chosen = capacity.of_machine(workers, "auto")
    assert (chosen.slots, chosen.gpu) == (slots, "H100")
    assert not capacity.of_machine(workers, "cpu").gpu
