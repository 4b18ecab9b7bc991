"""What a machine or a cluster offers a run: how many tasks at once, on which device, in how much memory."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from treepairs.errors import ClusterError
from treepairs.runtime import units
from treepairs.runtime.gpus import INSTALL, Gpus, find_gpus, has_driver, no_gpu
from treepairs.runtime.progress import log

if TYPE_CHECKING:
    from distributed import Client

PATIENCE = "TREEPAIRS_WORKER_PATIENCE"  # seconds
_USUAL_PATIENCE = 600.0  # a cloud may have to start machines


@dataclass
class Capacity:
    slots: int
    memory: int  # for each
    gpu: str = ""  # its name; none if the work is for CPUs
    addresses: list[str] = field(default_factory=list)  # of the workers that compute
    placement: dict[str, Any] = field(default_factory=dict)  # tells Dask to use just those


def of_machine(workers: int | None, device: str) -> Capacity:
    from dask.system import CPU_COUNT

    memory, gpus = _machine_memory(), Gpus() if device == "cpu" else find_gpus()
    if gpus.number and (device == "cuda" or not gpus.interpreted):
        slots = min(workers or gpus.number, gpus.number)
        if slots > 1 and not find_spec("dask_cuda"):
            log.warning("Using one GPU of %d. For more, install Dask-CUDA: %s", gpus.number, INSTALL)
            slots = 1
        elif workers and workers > slots:
            log.warning("A GPU takes one worker, and this machine has %s.", units.plural(slots, "GPU"))
        return Capacity(slots, memory // slots, gpus.name)
    if device == "cuda":
        raise no_gpu("on this machine", gpus)
    if gpus.lacking and has_driver():
        log.info("No GPU is used: %s.", gpus.lacking)
    slots = workers or max(1, min(CPU_COUNT, memory // 10**9))
    return Capacity(slots, memory // slots)


def of_cluster(client: Client, device: str) -> Capacity:
    if not client.nthreads():
        log.warning("The cluster has no workers yet; waiting for one.")
        wait_for_workers(client, 1)
    # Not scheduler_info, whose answer the client's own polling may replace by one without workers.
    workers = client.sync(client.scheduler.identity, n_workers=-1)["workers"]
    gpus = {} if device == "cpu" else client.run(find_gpus, workers=list(workers))
    return choose_workers(workers, gpus, device)


def worker_patience() -> float:
    return float(os.environ.get(PATIENCE, _USUAL_PATIENCE))


def wait_for_workers(client: Client, wanted: int) -> None:
    """If only some come, the run makes do with them."""
    with suppress(TimeoutError):
        client.wait_for_workers(wanted, worker_patience())
    waited = units.duration(worker_patience())
    if not (present := len(client.nthreads())):
        raise ClusterError(f"No worker has joined {client.scheduler.address} in {waited}.")
    if present < wanted:
        log.warning("Only %d of %d workers have joined in %s. Going on with them.", present, wanted, waited)


def choose_workers(workers: dict[str, Any], gpus: dict[str, Gpus], device: str) -> Capacity:
    """Those that declare the resource GPU if any do; else one for each GPU; else all, on their CPUs."""
    declaring = [address for address in gpus if workers[address]["resources"].get("GPU")]
    usable = [
        address
        for address in declaring or gpus
        if gpus[address].number and (declaring or device == "cuda" or not gpus[address].interpreted)
    ]
    chosen = list({gpus[address].id: address for address in usable}.values())
    if not chosen and device == "cuda":
        raise no_gpu("on some worker", gpus[(declaring or list(gpus))[0]])
    placement: dict[str, Any] = {}
    if chosen and chosen == declaring:
        placement = {"resources": {"GPU": min(workers[address]["resources"]["GPU"] for address in chosen)}}
    elif chosen and len(chosen) < len(workers):
        placement = {"workers": chosen}
    addresses = chosen or list(workers)
    threads = {
        address: 1 if "resources" in placement else workers[address]["nthreads"] for address in addresses
    }
    memory = min((workers[each]["memory_limit"] or _machine_memory()) // threads[each] for each in addresses)
    return Capacity(
        sum(threads.values()), memory, gpus[chosen[0]].name if chosen else "", addresses, placement
    )


def _machine_memory() -> int:
    import psutil

    memory = psutil.virtual_memory().total
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as container:
        memory = min(memory, int(container.read()))
    return memory
