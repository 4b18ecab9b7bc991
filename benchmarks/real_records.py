"""Every public set of records through `ingest` and `pairs --knn 10`, with no other option."""

import tempfile

from harness import SHARED, print_header, print_row, processor, treepairs


def main() -> None:
    print(processor(), end="\n\n")
    print_header("records", "count", "fields", "`ingest` s", "`pairs` s", "workers", "peak MB a worker")
    for source in sorted((SHARED / "data/records").iterdir()):
        with tempfile.TemporaryDirectory() as folder:
            made = treepairs("ingest", source, "--out", f"{folder}/corpus")
            paired = treepairs("pairs", f"{folder}/corpus", "--out", f"{folder}/result", "--knn", 10)
        sizes = f"{made['records']:,}", made["fields"]
        costs = f"{made['wall']:.1f}", f"{paired['wall']:.1f}", paired["workers"]
        print_row(source.name.partition(".")[0], *sizes, *costs, round(paired["peak_memory_bytes"] / 1e6))


if __name__ == "__main__":
    main()
