"""What the depth of unrolling costs, for graphs and for nodes as the records."""

import tempfile
from pathlib import Path

from harness import SHARED, print_header, print_row, processor, treepairs

SETS = {
    "NCI1": ["--preset", "tmd"],
    "BZR": [],
    "imdb": ["--records", "movie"],
}

if __name__ == "__main__":
    print(processor(), end="\n\n")
    print_header("graphs", "options", "depth", "corpus MB", "seconds", "of depth 3", "peak MB a worker")
    for name, options in SETS.items():
        first = None
        for depth in (3, 4, 6):
            with tempfile.TemporaryDirectory() as folder:
                corpus, result = Path(folder) / "corpus", Path(folder) / "result"
                treepairs(
                    "ingest", SHARED / "data/graphs" / name, "--out", corpus, "--depth", depth, *options
                )
                stored = sum(path.stat().st_size for path in corpus.glob("partitions/*"))
                summary = treepairs("pairs", corpus, "--out", result, "--workers", 2)
            first, wall = first or summary["wall"], summary["wall"]
            figures = (
                f"{stored / 1e6:.2f}",
                f"{wall:.1f}",
                f"{wall / first:.1f}x",
                round(summary["peak_memory_bytes"] / 1e6),
            )
            print_row(name, f"`{' '.join(options)}`" if options else "", depth, *figures)
