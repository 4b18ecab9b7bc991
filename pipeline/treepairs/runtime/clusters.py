"""Starting a Dask cluster on this machine, or reaching one elsewhere."""

import logging
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from types import ModuleType

import dask
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm import CommClosedError

from treepairs.errors import ClusterError, InputError

_SETTINGS = {
    # Tasks plan their own memory and leave nothing to spill, so pausing a worker could only hang it.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.tick.interval": "500ms",  # the usual 20 ms takes a tenth of a core
}
# A terminal sends Ctrl-C to the workers too, but it is the client that shuts them down.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
_QUICK_EXIT = "import atexit, gc\natexit.register(gc.freeze)"  # with no last collection


def connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None


def blame(client: Client, error: BaseException) -> None:
    """Raise a plain error in place of one that comes of a lost scheduler or of workers that keep dying."""
    if isinstance(error, KilledWorker):
        raise ClusterError(
            f"One task has ended {error.allowed_failures + 1} workers, most likely for lack of memory.\n"
            "Run again with a lower --memory-limit than the workers really have, or give them more."
        ) from None
    if isinstance(error, CancelledError | CommClosedError) or (
        isinstance(error, Exception) and client.status != "running"
    ):
        raise ClusterError("The Dask scheduler is gone. Run the same command again to go on.") from None


@contextmanager
def local_cluster(workers: int, memory: int, on_gpus: bool) -> Iterator[Client]:
    make = LocalCluster
    if on_gpus:
        from dask_cuda import LocalCUDACluster as make  # type: ignore[no-redef]
    with dask.config.set(_SETTINGS):
        # New processes would otherwise run the user's script again, unless it has a __main__ guard.
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            cluster = make(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                preload=[_IGNORE_CTRL_C, _QUICK_EXIT],
                silence_logs=logging.CRITICAL,
            )
        finally:
            sys.modules["__main__"] = main
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client
