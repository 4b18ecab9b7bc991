"""What the benchmarks share: the public data, whole commands under a clock, kNN, and Markdown tables."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

SHARED = Path(os.environ.get("TREEPAIRS_SHARED", Path(__file__).resolve().parents[2] / "shared"))


def treepairs(*arguments: object) -> dict:
    """Run a command in a new process. Its summary gains `wall`: the seconds from start to exit."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "treepairs", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout) | {"wall": time.perf_counter() - began}


def yardstick(*arguments: object) -> bytes:
    command = [sys.executable, "-B", SHARED / "yardstick/yardstick.py", *map(str, arguments)]
    return subprocess.check_output(command)


def workload(name: str, count: int, folder: Path) -> tuple[Path, Path]:
    """One of the yardstick's workloads, as JSON Lines and as a corpus."""
    source, corpus = folder / f"{name}-{count}.jsonl", folder / f"{name}-{count}"
    source.write_bytes(yardstick("corpus", name, count))
    treepairs("ingest", source, "--out", corpus, "--fields", SHARED / "yardstick/fields.yaml")
    return source, corpus


def accuracies(distances: np.ndarray, labels: np.ndarray, known: np.ndarray, most: int) -> np.ndarray:
    """Of kNN, for each k from 1. A tied vote goes to the class that reached the count first."""
    nearest = known[np.argsort(distances, axis=1, kind="stable")[:, :most]]
    rows, votes = np.arange(len(labels)), np.zeros((len(labels), max(labels.max(), known.max()) + 1))
    leader, found = nearest[:, 0], []
    for voter in nearest.T:
        votes[rows, voter] += 1
        leader = np.where(votes[rows, voter] > votes[rows, leader], voter, leader)
        found.append(np.mean(leader == labels))
    return np.array(found)


def mean_and_error(values: np.ndarray, sign: str = "") -> str:
    return f"{values.mean():{sign}.1f} ± {values.std(ddof=1) / np.sqrt(len(values)):.1f}"


def processor() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)
    vectors = next((flag for flag in ("avx512f", "avx2", "asimd") if flag in info), "no vectors")
    return f"{name[1] if name else platform.machine()} ({vectors}), {len(os.sched_getaffinity(0))} in use"


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
