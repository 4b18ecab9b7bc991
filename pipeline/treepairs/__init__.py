"""Exact distances between nested records, from a list in memory to a corpus on a cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treepairs.analysis.annotating import annotate
    from treepairs.analysis.evaluation.evaluating import evaluate
    from treepairs.analysis.explaining import explain
    from treepairs.analysis.inspection import inspect
    from treepairs.analysis.outlying import outliers
    from treepairs.analysis.report.reporting import report
    from treepairs.analysis.transformer import HTDTransformer
    from treepairs.corpus.ingestion import ingest
    from treepairs.errors import InputError
    from treepairs.jobfile import run
    from treepairs.learning.htd import HTD
    from treepairs.learning.learner import learn
    from treepairs.tiling.exporting import export
    from treepairs.tiling.in_memory import pairwise
    from treepairs.tiling.pairing import pairs
    from treepairs.tiling.result import Result, load
    from treepairs.upkeep import clean

__all__ = [
    "HTD",
    "HTDTransformer",
    "InputError",
    "Result",
    "annotate",
    "clean",
    "evaluate",
    "explain",
    "export",
    "ingest",
    "inspect",
    "learn",
    "load",
    "outliers",
    "pairs",
    "pairwise",
    "report",
    "run",
]

# Imported on first use, so that `treepairs --help` and small programs start quickly.
_HOMES = {
    "HTD": "learning.htd",
    "HTDTransformer": "analysis.transformer",
    "InputError": "errors",
    "Result": "tiling.result",
    "annotate": "analysis.annotating",
    "clean": "upkeep",
    "evaluate": "analysis.evaluation.evaluating",
    "explain": "analysis.explaining",
    "export": "tiling.exporting",
    "ingest": "corpus.ingestion",
    "inspect": "analysis.inspection",
    "learn": "learning.learner",
    "load": "tiling.result",
    "outliers": "analysis.outlying",
    "pairs": "tiling.pairing",
    "pairwise": "tiling.in_memory",
    "report": "analysis.report.reporting",
    "run": "jobfile",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'treepairs' has no attribute '{name}'")
    return getattr(import_module(f"treepairs.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
