"""`ingest` of nested JSON Lines on one core, beside a bare `json.loads` of each line."""

import json
import os
import random
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import print_header, print_row, processor, treepairs, yardstick

MEGABYTES = 20, 200
order = runpy.run_path(str(Path(__file__).parents[1] / "jobs/synthetic_orders.py"))["order"]


def orders(size: int) -> bytes:
    chance = random.Random(0)
    return "".join(json.dumps(order(number, chance)) + "\n" for number in range(size // 360)).encode()


def molecules(size: int) -> bytes:
    return yardstick("corpus", "distinct", size * 100 // len(yardstick("corpus", "distinct", 100)))


def loading(path: Path) -> float:
    began = time.perf_counter()
    with path.open() as lines:
        for line in lines:
            json.loads(line)
    return time.perf_counter() - began


def measure(make: Callable[[int], bytes], megabytes: int, folder: Path) -> None:
    (path := folder / "records.jsonl").write_bytes(make(megabytes * 10**6))
    runs = [
        (loading(path), treepairs("ingest", path, "--out", folder / "corpus", "--rebuild")) for _ in range(3)
    ]
    bare, wall = min(each for each, _ in runs), min(summary["wall"] for _, summary in runs)
    sizes = (f"{each / 1e6:.0f}" for each in (path.stat().st_size, runs[0][1]["peak_memory_bytes"]))
    print_row(make.__name__, next(sizes), f"{bare:.2f}", f"{wall:.1f}", f"{wall / bare:.1f}x", next(sizes))


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(processor(), end="\n\n")
    print_header("records", "MB", "`json.loads` s", "`ingest` s", "ratio", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for make in (molecules, orders):
            for megabytes in MEGABYTES:
                measure(make, megabytes, Path(folder))
