"""kNN accuracy on every public set of records, with unit weights and after `learn` with its defaults.

Each seeded split is 60/20/20. `learn` sees the labels of the first part, k is chosen on the second, and the
accuracy is that on the third. Classes of ten records or fewer are dropped, as in the HTD paper.
"""

import argparse
import json
import logging
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import fsspec
import numpy as np
from harness import SHARED, accuracies, mean_and_error, print_header, print_row, processor

import treepairs

FILES = {file.name.partition(".")[0]: file for file in sorted((SHARED / "data/records").glob("*"))}
AIMS = {"mutagenesis": 89, "hepatitis": 88, "genes": 68, "webkp": 80, "cora": 84}
ROW_KEYS = {"chess": ["opening_id", "openings[].opening_id"]}  # that ingest cannot tell, as they recur
MOST_RECORDS = 3000
MOST_NEIGHBOURS = 150


@cache
def records_of(name: str) -> list[dict]:
    with fsspec.open(FILES[name], compression="infer") as lines:
        records = [json.loads(line) for line in lines]
    records = [records[row] for row in np.random.default_rng(0).permutation(len(records))[:MOST_RECORDS]]
    sizes = Counter(record["label"] for record in records)
    return [record for record in records if sizes[record["label"]] > 10]


def one_split(name: str, options: dict, seed: int) -> tuple[float, float, float, bool]:
    """Accuracy before and after, the seconds that learning took, and whether it changed the weights."""
    logging.getLogger("treepairs").setLevel(logging.ERROR)
    records = [
        records_of(name)[row] for row in np.random.default_rng(seed).permutation(len(records_of(name)))
    ]
    labels = np.unique([str(record["label"]) for record in records], return_inverse=True)[1]
    first, second = int(0.6 * len(records)), int(0.8 * len(records))
    with tempfile.TemporaryDirectory() as folder:
        source, corpus, model = (Path(folder, part) for part in ("records.jsonl", "corpus", "model"))
        splits = ("train" if row < first else "held" for row in range(len(records)))
        lines = (json.dumps(record | {"split": split}) for record, split in zip(records, splits, strict=True))
        source.write_text("\n".join(lines))
        treepairs.ingest(source, corpus, fields={path: {"kind": "ignore"} for path in ROW_KEYS.get(name, [])})
        summary, found = treepairs.learn(corpus, model, workers=1, device="cpu", **options), []
        for distance in ({"fields": corpus / "fields.yaml"}, {"model": model}):
            matrix = treepairs.pairwise(records[first:], records[:first], **distance)
            k = accuracies(
                matrix[: second - first], labels[first:second], labels[:first], MOST_NEIGHBOURS
            ).argmax()
            found.append(
                100
                * accuracies(matrix[second - first :], labels[second:], labels[:first], MOST_NEIGHBOURS)[k]
            )
    return *found, summary["seconds"], summary["learned"]


def main(sets: list[str], splits: int, method: str) -> bool:
    print(processor(), end="\n\n")
    print_header(
        "records", "count", "unit weights", "learned", "change", "aim", "splits changed", "s on one core"
    )
    harmless = True
    with ProcessPoolExecutor() as processes:
        for name in sets or FILES:
            rows = processes.map(partial(one_split, name, {"method": method}), range(splits))
            before, after, seconds, learned = np.array(list(rows)).T
            scores = mean_and_error(before), mean_and_error(after), mean_and_error(after - before, "+")
            costs = f"{learned.sum():.0f} of {splits}", f"{seconds.mean():.0f}"
            print_row(name, f"{len(records_of(name)):,}", *scores, AIMS.get(name, ""), *costs)
            harmless &= after.mean() >= before.mean() - before.std(ddof=1) / np.sqrt(splits)
    return harmless


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"of {', '.join(FILES)}; by default all")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--method", default="nca")
    sys.exit(0 if main(**vars(parser.parse_args())) else "Learning lost more than a standard error on a set.")
