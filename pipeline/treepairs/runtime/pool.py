"""Where tasks run: in this process, on a local Dask cluster, or on a cluster that already exists."""

from __future__ import annotations

import logging
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from treepairs.errors import InputError
from treepairs.runtime.progress import log

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
Future = Any

WORTH_A_CLUSTER = 8.0  # seconds of work; starting one takes about three

_LOCAL_CLUSTER = {
    # Tasks plan their own memory and leave nothing to spill, so pausing a worker could only hang it.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
}

# A terminal sends Ctrl-C to the workers too, but it is the client that shuts them down.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


@dataclass(eq=False)
class _Done:
    value: Any
    status = "finished"

    def result(self) -> Any:
        return self.value


class Pool:
    """`slots` tasks can run at once, each within `memory` bytes."""

    def __init__(
        self,
        workers: int | None = None,
        scheduler: str | None = None,
        client: Client | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        if sum(option is not None for option in (workers, scheduler, client)) > 1:
            raise InputError("Give one of --workers, --scheduler and a client, not several.")
        if workers is not None and workers < 1:
            raise InputError(f"--workers must be at least 1, not {workers}.")
        self._workers, self._scheduler, self._client = workers, scheduler, client
        self._limit = None if memory_limit is None else _parse_memory(memory_limit)
        self._closing = ExitStack()
        self._finished: SimpleQueue[Future] = SimpleQueue()

    def __enter__(self) -> Self:
        if self._scheduler:
            self._client = self._closing.enter_context(_connect(self._scheduler))
        self.slots, memory = _capacity(self._client) if self._client else _local_capacity(self._workers)
        self.memory = self._limit or memory
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def size_for(self, seconds: float) -> None:
        """Unless told how many workers to use, do work of this length here if a cluster would not repay."""
        if not self._client and self._workers is None and seconds < WORTH_A_CLUSTER:
            self.slots = 1

    def start(self) -> None:
        """Until now, tasks for a local cluster have run in this process."""
        if not self._client and self.slots > 1:
            self._client = _start_local(self.slots, self.memory, self._closing)

    def submit(self, function: Callable[..., Any], *arguments: Any, priority: int = 0) -> Future:
        """A future among the arguments stands for its value, which goes from worker to worker."""
        if self._client:
            return self._client.submit(function, *arguments, pure=False, priority=priority)
        return _Done(function(*(each.value if isinstance(each, _Done) else each for each in arguments)))

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return self.submit(function, *arguments).result()

    def watch(self, future: Future) -> Future:
        """Have `next_finished` give this future when its turn comes."""
        if isinstance(future, _Done):
            self._finished.put(future)
        else:
            future.add_done_callback(self._finished.put)
        return future

    def next_finished(self) -> Future:
        """Raises what a task raised. Does not fetch what it returned."""
        future = self._finished.get()
        if future.status != "finished":
            future.result()
        return future

    @property
    def window(self) -> int:
        """How many tasks to keep in flight."""
        return 2 * self.slots + 1 if self._client else 1

    def map(self, function: Callable[..., T], each: Iterable[Any], *shared: Any) -> Generator[T, None, None]:
        """function(item, *shared) in order. After a failure, none of its tasks is still running."""
        in_flight: deque[Future] = deque()
        try:
            for item in each:
                in_flight.append(self.submit(function, item, *shared))
                if len(in_flight) >= self.window:
                    yield in_flight.popleft().result()
            while in_flight:
                yield in_flight.popleft().result()
        except (Exception, GeneratorExit):
            for future in in_flight:
                with suppress(Exception):
                    future.result()
            raise

    def everywhere(self, function: Callable[[], T]) -> list[T]:
        """Call a function once in each worker's process."""
        return list(self._client.run(function).values()) if self._client else [function()]

    def at_exit(self, function: Callable[[], None]) -> None:
        """Call a function in each worker's process when the pool closes, if the workers can be reached."""

        def call() -> None:
            with suppress(OSError):
                self.everywhere(function)

        self._closing.callback(call)

    def peak_memory(self) -> int:
        """The most that any worker's process has held since it began, in bytes."""
        return max(self.everywhere(_peak_memory), default=0)


def _parse_memory(limit: int | str) -> int:
    from dask.utils import parse_bytes

    with suppress(ValueError, OverflowError):
        if (parsed := parse_bytes(limit)) > 0:
            return parsed
    raise InputError(f'--memory-limit takes a size such as 2GB, not "{limit}".')


def _local_capacity(workers: int | None) -> tuple[int, int]:
    import psutil
    from dask.system import CPU_COUNT

    memory = psutil.virtual_memory().total
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as container:
        memory = min(memory, int(container.read()))
    slots = workers or max(1, min(CPU_COUNT, memory // 10**9))
    return slots, memory // slots


def _capacity(client: Client) -> tuple[int, int]:
    if not client.nthreads():
        log.warning("The cluster has no workers yet; waiting for one.")
        client.wait_for_workers(1)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    memory = min(
        (worker["memory_limit"] or _local_capacity(1)[1]) // worker["nthreads"] for worker in workers
    )
    return sum(worker["nthreads"] for worker in workers), memory


def _connect(address: str) -> Client:
    from distributed import Client

    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None


def _start_local(workers: int, memory: int, closing: ExitStack) -> Client:
    import dask
    from distributed import Client, LocalCluster

    closing.enter_context(dask.config.set(_LOCAL_CLUSTER))
    # New processes would otherwise run the user's script again, unless it has a __main__ guard.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            preload=[_IGNORE_CTRL_C],
            silence_logs=logging.CRITICAL,
        )
    finally:
        sys.modules["__main__"] = main
    return closing.enter_context(Client(closing.enter_context(cluster), set_as_default=False))


def _peak_memory() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
