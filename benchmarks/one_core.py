"""The whole `pairs` command on one core, over the yardstick's per-pair C in the same run."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from harness import print_header, print_row, processor, treepairs, workload, yardstick

REPEATS = 3
CASES = [  # workload, records, bag, further options, the ratio to reach
    ("repeated", 20_000, "chamfer", ["--knn", "10"], 150),
    ("distinct", 4_000, "chamfer", ["--knn", "10"], 4),
    ("repeated", 1_500, "partial", [], 1.5),
]


def measure(name: str, count: int, bag: str, options: list[str], folder: Path) -> tuple[float, float, int]:
    """Median seconds and pairs a second, and the yardstick's best rate. The first run fills the cache."""
    source, corpus = workload(name, count, folder)
    command = ["pairs", corpus, "--bag", bag, *options, "--workers", 1, "--device", "cpu"]
    runs = [treepairs(*command, "--out", f"{corpus}-{run}") for run in range(1 + REPEATS)][1:]
    seconds = statistics.median(run["wall"] for run in runs)
    return seconds, runs[0]["pairs_computed"] / seconds, int(yardstick("time", source, bag))


def main() -> bool:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(processor(), end="\n\n")
    print_header("workload", "options", "seconds", "pairs/s", "yardstick pairs/s", "ratio", "target")
    reached = []
    for name, count, bag, options, target in CASES:
        with tempfile.TemporaryDirectory() as folder:
            seconds, rate, baseline = measure(name, count, bag, options, Path(folder))
        figures = f"{seconds:.1f}", f"{rate:,.0f}", f"{baseline:,}", f"{rate / baseline:.1f}x", f"{target}x"
        print_row(f"`{name}`, {count:,}", f"`{' '.join(['--bag', bag, *options])}`", *figures)
        reached.append(rate / baseline >= target)
    return all(reached)


if __name__ == "__main__":
    sys.exit(0 if main() else "A target was missed.")
