import pytest

import treepairs
from tests.support import write_lines


@pytest.fixture(scope="session")
def client():
    """Two worker processes, on loopback."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def corpus_of(tmp_path):
    def ingest(records, name="corpus", **options):
        treepairs.ingest(write_lines(tmp_path / f"{name}.jsonl", records), tmp_path / name, **options)
        return tmp_path / name

    return ingest


@pytest.fixture
def result_of(tmp_path):
    def compute(corpus, **options):
        out = tmp_path / f"result-{len(list(tmp_path.glob('result-*')))}"
        treepairs.pairs(corpus, out, **options)
        return treepairs.load(out)

    return compute


@pytest.fixture
def small_pieces(monkeypatch):
    """A few kilobytes then make several partitions."""
    monkeypatch.setattr("treepairs.sources.files.PIECE_BYTES", 1500)
