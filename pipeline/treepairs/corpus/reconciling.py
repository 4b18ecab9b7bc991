"""What has changed in the sources since a corpus last took from them: first by file, then by row."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treepairs.columns import content
from treepairs.columns.column import NO_SLOTS, Index
from treepairs.columns.digests import Digests, mix
from treepairs.columns.paths import Path, parse
from treepairs.corpus.manifest import CorpusManifest
from treepairs.corpus.records import Records
from treepairs.errors import InputError
from treepairs.runtime.pool import Pool
from treepairs.runtime.storage import Place
from treepairs.sources.conditions import Condition
from treepairs.sources.source import Scan, Source, SourceFile
from treepairs.sources.table_reading import ids_in

_NO_DIGESTS = np.empty(0, np.uint64)


@dataclass
class FileChanges:
    unread: set[str] = field(default_factory=set)  # new or changed, with rows that may be so too
    outdated: set[str] = field(default_factory=set)  # changed or gone
    moved: list[SourceFile] = field(default_factory=list)  # new, with rows that the corpus has
    rewritten: set[str] = field(default_factory=set)  # files whose old rows are in doubt
    untouched: dict[str, list[Scan]] = field(default_factory=dict)  # of each table whose old rows are

    @classmethod
    def between(
        cls, manifest: CorpusManifest, sources: list[Source], drops_duplicates: bool
    ) -> "FileChanges":
        changes, seen = cls(), manifest.seen
        for source in sources:
            present = {file.url for file in source.files}
            _refuse_if_unclear(source, present, manifest)
            gone = {url for url in seen if source.is_table and source.holds(url) and url not in present}
            unread = {file.url for file in source.files if seen.get(file.url) != file}
            outdated = gone | (unread & seen.keys())
            if outdated and drops_duplicates:  # a row that was dropped as one may now be the one to keep
                unread, outdated = present, outdated | (present & seen.keys())
            then = manifest.snapshots.get(source.name)
            if outdated and then and source.only_moved_since(then):
                changes.moved += [file for file in source.files if file.url in unread]
                unread = set()
            elif outdated and source.is_table and "id" in manifest.roles:
                changes.untouched[source.name] = [source.scans[url] for url in sorted(present - unread)]
            elif gone:
                raise needs_an_id(f"{Place(min(gone))} is gone")
            else:
                changes.rewritten |= outdated
            changes.unread |= unread
            changes.outdated |= outdated
        return changes

    def doubtful_rows(self, records: Records, where: Condition | None, pool: Pool) -> Index:
        """Those that no untouched file vouches for. A table's are found by id, as compaction moves them."""
        if not (self.rewritten or self.untouched):
            return NO_SLOTS
        doubtful = [NO_SLOTS]
        if self.rewritten:
            doubtful += pool.map(_rows_from_files, records.each(), pa.array(sorted(self.rewritten)))
        for table, scans in self.untouched.items():
            path = parse(records.roles["id"].path)
            vouched = np.concatenate([_NO_DIGESTS, *pool.map(_ids_in_file, scans, where, path)])
            rows, ids = map(
                np.concatenate, zip(*pool.map(_rows_from_table, records.each(), table), strict=True)
            )
            doubtful.append(rows[~np.isin(ids, vouched)])
        return np.unique(np.concatenate(doubtful))


class RowChanges(NamedTuple):
    removed: Index  # of the old rows
    added: Index  # of the rows that have been read
    updated: int  # how many ids are in both

    @classmethod
    def between(
        cls, records: Records, doubtful: Index, read: Index, tables: tuple[str, ...], pool: Pool
    ) -> "RowChanges":
        """A doubtful row stays if it has been read again, unchanged."""
        if not (len(doubtful) and len(read)):
            return cls(doubtful, read, 0)
        (old_ids, old), (new_ids, new) = (
            _marks(records.only(rows), tables, pool) for rows in (doubtful, read)
        )
        removed, added = ~np.isin(old, new), ~np.isin(new, old)
        updated = int(np.isin(old_ids[removed], new_ids[added]).sum()) if "id" in records.roles else 0
        return cls(doubtful[removed], read[added], updated)


def _refuse_if_unclear(source: Source, present: set[str], manifest: CorpusManifest) -> None:
    """Rather than keep rows that a table has lost."""
    for name, then in manifest.snapshots.items():
        if source.snapshot and name != source.name and then.get("table") == source.snapshot["table"]:
            raise InputError(
                f"The corpus follows this table as {Place(name)}. Name it so, or pass --rebuild."
            )
    gone = (
        url for url in manifest.seen if source.holds(url) and url.endswith(".parquet") and url not in present
    )
    if not source.is_table and (url := next(gone, None)):
        state = "holds more than Parquet" if present else "is empty"
        raise InputError(
            f"{Place(url)} is gone, but as {Place(source.name)} {state}, it is not clear that its rows are "
            "deleted.\nRestore the table, or pass --rebuild."
        )


def needs_an_id(what: str) -> InputError:
    return InputError(
        f"{what}, and a corpus without ids can only grow, as its ids are row numbers.\n"
        "Ingest with --rebuild, and with --id FIELD if later changes are to be followed."
    )


def _rows_from_files(records: Records, urls: pa.Array) -> Index:
    return records.rows()[np.asarray(pc.is_in(records.places()["source"], urls))]


def _rows_from_table(records: Records, table: str) -> tuple[Index, Digests]:
    own = np.asarray(pc.starts_with(records.places()["source"], table + "/"))
    return records.rows()[own], content.of_tokens(next(records.role_tables())["id"].combine_chunks())[own]


def _ids_in_file(scan: Scan, where: Condition | None, path: Path) -> Digests:
    found = (ids_in(rows.table, path) for rows in scan.rows(where, only=str(path[0])) if len(rows.table))
    return np.concatenate([_NO_DIGESTS, *map(content.of_tokens, found)])


def _marks(records: Records, tables: tuple[str, ...], pool: Pool) -> tuple[Digests, Digests]:
    """Of each row's id, and of all that it holds. Equal rows are told apart by their turn."""
    ids, marks = map(np.concatenate, zip(*pool.map(_partition_marks, records.each(), tables), strict=True))
    order = np.argsort(marks, kind="stable")
    marks[order] += mix(
        (np.arange(len(marks)) - np.searchsorted(marks[order], marks[order])).astype(np.uint64)
    )
    return ids, marks


def _partition_marks(records: Records, tables: tuple[str, ...]) -> tuple[Digests, Digests]:
    (roles,), sources = records.role_tables(), records.places()["source"].combine_chunks()
    for table in tables:  # a row may move within its table, but a file's row belongs to its file
        sources = pc.if_else(pc.starts_with(sources, table + "/"), table, sources)
    marks = content.of_values(records.read(records.rows()))
    for values in (sources, *(roles[name].combine_chunks() for name in records.roles)):
        marks = mix(marks) ^ content.of_tokens(values)
    return content.of_tokens(roles["id"].combine_chunks()), marks
