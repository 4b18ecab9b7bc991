"""Where tasks run: in this process, on a local Dask cluster, or on a cluster that already exists."""

from __future__ import annotations

import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Self, TypeVar

from treepairs.errors import ClusterError, DeviceError, InputError
from treepairs.runtime import capacity, gpus, units
from treepairs.runtime.progress import log
from treepairs.runtime.retries import count_retries

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
Future = Any

WORTH_A_CLUSTER = 8.0  # seconds of work; starting one takes about three
_LOOK_EVERY = 5.0  # seconds


class Pool:
    """`slots` tasks can run at once, each within `memory` bytes, on the `gpu` of this name if any."""

    def __init__(
        self,
        workers: int | None = None,
        scheduler: str | None = None,
        client: Client | None = None,
        memory_limit: int | str | None = None,
        device: str = "cpu",
    ) -> None:
        if sum(option is not None for option in (workers, scheduler, client)) > 1:
            raise InputError("Give one of --workers, --scheduler and a client, not several.")
        if workers is not None and workers < 1:
            raise InputError(f"--workers must be at least 1, not {workers}.")
        gpus.check_device(device)
        self._workers, self._scheduler, self._client, self._asked = workers, scheduler, client, device
        self._limit = None if memory_limit is None else _parse_memory(memory_limit)
        self._deserted_since: float | None = None
        self._at_exit: list[Callable[[], None]] = []
        self._finished: SimpleQueue[Future] = SimpleQueue()

    def __enter__(self) -> Self:
        with ExitStack() as self._closing:
            if self._scheduler:
                from treepairs.runtime.clusters import connect

                self._client = self._closing.enter_context(connect(self._scheduler))
            if self._client:
                self._offer = capacity.of_cluster(self._client, self._asked)
            else:
                self._offer = capacity.of_machine(self._workers, self._asked)
            self.slots, self.memory = self._offer.slots, self._limit or self._offer.memory
            self.gpu, self.device = self._offer.gpu, "cuda" if self._offer.gpu else "cpu"
            self._background = self._closing.enter_context(futures.ThreadPoolExecutor(1))
            if self.gpu:  # at once, so that this process never takes memory on a worker's GPU
                self.start()
            self._retries_before = self._retry_counts()
            self._closing = self._closing.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._closing:
            if self._client and error:
                from treepairs.runtime.clusters import blame

                blame(self._client, error)
            for function in self._at_exit:
                with suppress(OSError):
                    self.everywhere(function)

    def size_for(self, seconds: float) -> None:
        """Unless told how many workers to use, do work of this length here if a cluster would not repay."""
        if not self._client and self._workers is None:
            self.slots = 1 if seconds < WORTH_A_CLUSTER else self._offer.slots

    def start_for(self, seconds: float) -> None:
        """For a stage that does not decide how many workers the later ones get."""
        if seconds >= WORTH_A_CLUSTER:
            self.start()

    def start(self) -> None:
        """Until now, tasks for a local cluster have run in this process."""
        if not self._client and self.slots > 1:
            from treepairs.runtime.clusters import local_cluster

            self._client = self._closing.enter_context(local_cluster(self.slots, self.memory, bool(self.gpu)))
            self._offer.addresses = list(self._client.nthreads())

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """A future among the arguments stands for its value, which goes from worker to worker."""
        if self._client:
            with warnings.catch_warnings():  # a tree's rows are new at every step, so cannot be sent ahead
                warnings.filterwarnings("ignore", "Sending large graph")
                return self._client.submit(function, *arguments, pure=False, **options)
        done: Future = futures.Future()
        done.set_result(_with_values(function, *arguments))
        return done

    def compute(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Submit a task that needs the device."""
        return self.submit(function, *arguments, **self._offer.placement)

    def write(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Submit a task that saves others' values. It goes first, and does not keep a GPU waiting."""
        if not self.gpu:
            return self.submit(function, *arguments, priority=1)
        if self._client:
            return self.submit(_beside_other_tasks, function, *arguments, priority=1)
        return self._background.submit(_with_values, function, *arguments)

    def on_each_device(self, function: Callable[[], T]) -> list[T]:
        if not self._client:
            return [function()]
        calls = {address: self.submit(function, workers=[address]) for address in self._offer.addresses}
        for address, future in calls.items():
            while not future.done():
                self._require_any([address])
                time.sleep(0.05)
        return [future.result() for future in calls.values()]

    def _require_any(self, addresses: list[str]) -> None:
        """A task that is tied to workers would wait for ever once they are gone."""
        if self._client and addresses and not self._client.nthreads(addresses):
            raise DeviceError(
                f"The GPU worker at {addresses[0]} is gone. Run again to go on.\n"
                "If the workers declare --resources GPU=1, a run in progress takes their replacements."
            )

    def gpu_memory(self) -> int | None:
        """The free bytes that each task has."""
        if not self.gpu:
            return None
        free = self.on_each_device(gpus.free_bytes)
        return min(free) * len(free) // self.slots

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return self._value(self.submit(function, *arguments))

    def _value(self, future: Future) -> Any:
        while not future.done():
            with suppress(TimeoutError):
                return future.result(_LOOK_EVERY)
            self._require_workers()
        return future.result()

    def _require_workers(self) -> None:
        """A scheduler keeps its tasks for ever, in case a worker comes."""
        self._require_any(self._offer.placement.get("workers", []))
        if not self._client or self._client.nthreads():
            self._deserted_since = None
        elif self._deserted_since is None:
            self._deserted_since = time.monotonic()
            log.warning("The cluster has lost all its workers; waiting for one.")
        elif time.monotonic() - self._deserted_since > (patience := capacity.worker_patience()):
            raise ClusterError(
                f"The cluster has had no workers for {units.duration(patience)}. Run again to go on."
            )

    def watch(self, future: Future) -> Future:
        """Have `next_finished` give this future when its turn comes."""
        future.add_done_callback(self._finished.put)
        return future

    def next_finished(self) -> Future:
        """Raises what a task raised. Does not fetch what it returned."""
        while True:
            with suppress(Empty):
                future = self._finished.get(timeout=_LOOK_EVERY)
                break
            self._require_workers()
        if isinstance(future, futures.Future) or future.status != "finished":
            future.result()
        return future

    @property
    def workers(self) -> int:
        """How many have had tasks."""
        return self.slots if self._client else 1

    @property
    def has_finished(self) -> bool:
        return not self._finished.empty()

    @property
    def window(self) -> int:
        """How many tasks to keep in flight."""
        if self.gpu:  # a task also keeps its place while it is being written
            return 4 * self.slots + 1
        return 2 * self.slots + 1 if self._client else 1

    def map(self, function: Callable[..., T], each: Iterable[Any], *shared: Any) -> Generator[T, None, None]:
        """function(item, *shared) in order. After a failure, none of its tasks is still running."""
        in_flight: deque[Future] = deque()
        try:
            for item in each:
                in_flight.append(self.submit(function, item, *shared))
                if len(in_flight) >= self.window:
                    yield self._value(in_flight.popleft())
            while in_flight:
                yield self._value(in_flight.popleft())
        except ClusterError:
            raise
        except (Exception, GeneratorExit):
            for future in in_flight:
                with suppress(Exception):
                    self._value(future)
            raise

    def computed(
        self, function: Callable[..., T], each: Iterable[Any], *shared: Any
    ) -> Iterator[tuple[int, T]]:
        """function(item, *shared) on the device, with the item's place, as each finishes."""
        place_of: dict[Future, int] = {}
        waiting = enumerate(each)
        while True:
            for place, item in islice(waiting, self.window - len(place_of) if self._client else 1):
                place_of[self.watch(self.compute(function, item, *shared))] = place
            if not place_of:
                return
            future = self.next_finished()
            yield place_of.pop(future), future.result()

    def in_order(self, function: Callable[..., T], each: Iterable[Any], *shared: Any) -> list[T]:
        """The values of `computed`, so that a sum over them does not depend on which came first."""
        values = dict(self.computed(function, each, *shared))
        return [values[place] for place in range(len(values))]

    def everywhere(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """Call a quick function once in each worker's process. One that dies meanwhile is left out."""
        if not self._client:
            return [function(*arguments)]
        return list(self._client.run(function, *arguments, on_error="ignore").values())

    def at_exit(self, function: Callable[[], None]) -> None:
        """Call a function in each worker's process when the pool closes, if the workers can be reached."""
        self._at_exit.append(function)

    def costs(self) -> dict[str, int]:
        """For a run's summary. The peak is the most that any worker's process has held since it began."""
        counts = self._retry_counts()
        present = self._client.nthreads() if self._client else {}
        return {
            "peak_memory_bytes": max(self.everywhere(_peak_memory), default=0),
            "retries": sum(count - self._retries_before.get(process, 0) for process, count in counts.items()),
            "workers_lost": sum(address not in present for address in self._offer.addresses),
        }

    def _retry_counts(self) -> dict[str, int]:
        return dict([count_retries(), *self.everywhere(count_retries)])


def _parse_memory(limit: int | str) -> int:
    from dask.utils import parse_bytes

    with suppress(ValueError, OverflowError):
        if (parsed := parse_bytes(limit)) > 0:
            return parsed
    raise InputError(f'--memory-limit takes a size such as 2GB, not "{limit}".')


def _with_values(function: Callable[..., T], *arguments: Any) -> T:
    return function(*(each.result() if isinstance(each, futures.Future) else each for each in arguments))


def _beside_other_tasks(function: Callable[..., T], *arguments: Any) -> T:
    from distributed import secede

    secede()
    return function(*arguments)


def _peak_memory() -> int:
    if sys.platform == "linux":  # where getrusage would count what the parent held before this process began
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
