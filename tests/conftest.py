import os

import pytest

import treepairs
from tests.support import cluster_of, write_lines
from treepairs.runtime import gpus

# Without a GPU, the CUDA kernels run in Triton's interpreter.
if not gpus.find_gpus().number:
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session")
def client():
    """Two workers that see no GPU."""
    with cluster_of(2, env={"CUDA_VISIBLE_DEVICES": ""}) as connected:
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
    monkeypatch.setattr("treepairs.sources.pieces.PIECE_BYTES", 1500)
