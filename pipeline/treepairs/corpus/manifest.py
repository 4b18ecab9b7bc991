"""What a corpus says of itself."""

from typing import Any

from msgspec import Struct

from treepairs.runtime.manifests import Manifest
from treepairs.sources.files import SourceFile

FIELDS = "fields.yaml"
EDITED_FIELDS = "fields.edited.yaml"
PARTITIONS = "partitions"
SUMMARIES = "summaries"
QUARANTINE = "quarantine"


class Partition(Struct, frozen=True):
    file: str
    fingerprint: str
    size: int
    rows: int
    items: int  # see Column.item_counts
    heaviest: tuple[int, int]  # the most items in one record, and its row in the partition
    lines_before: int = 0  # to add to its `line` column, if it began in the middle of a file


class Role(Struct, frozen=True):
    path: str
    type: str  # Arrow's name for the one that all partitions' values are read as
    count: int


class Recipe(Struct, frozen=True):
    """What the partitions of one batch were made from."""

    sources: list[SourceFile]
    options: dict[str, Any]


class CorpusManifest(Manifest, frozen=True, kw_only=True, tag="treepairs-corpus"):
    noun = "corpus"
    newest_version = 1

    batches: list[Recipe]
    tables: dict[str, list[Partition]]  # "records", in row order
    roles: dict[str, Role]
    summary: str
    overrides: dict[str, dict[str, Any]]
    quarantined: dict[str, int]  # records set aside, by file
    fields_digest: str = ""  # of the fields file as it was written, to tell whether it has been edited
