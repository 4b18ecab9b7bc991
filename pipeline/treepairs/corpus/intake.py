"""One run's files: sources become partitions, and partitions that lose rows are written anew."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from treepairs.columns.column import Index
from treepairs.columns.paths import spell
from treepairs.columns.roles import common_type
from treepairs.corpus.manifest import FOLDERS, PARTITIONS, SUMMARIES, CorpusManifest, Partition, Role
from treepairs.corpus.records import Records
from treepairs.corpus.store import Corpus, write_summary
from treepairs.corpus.writing import Ingest, Written, rewrite_partition, write_piece, write_rejects
from treepairs.errors import InputError, StoreError
from treepairs.runtime import retries, units
from treepairs.runtime.pool import Pool
from treepairs.runtime.progress import progress
from treepairs.runtime.runs import Run
from treepairs.schema.summary import Summary
from treepairs.sources.pieces import Piece, cut_into_pieces
from treepairs.sources.records import BadRecordError, Reject
from treepairs.sources.source import Source, SourceFile

_BYTES_PER_SECOND = 20e6  # on one core, roughly
_MOST_REMARKS = 5


@dataclass(frozen=True)
class Intake:
    job: Ingest
    sources: list[Source]
    options: dict[str, Any]  # as the manifest records them
    pool: Pool
    run: Run
    needs_ids: bool
    remarks: list[str] = field(default_factory=list)

    @property
    def on_duplicate(self) -> str:
        return self.options.get("on_duplicate", "fail")

    @property
    def snapshots(self) -> dict[str, dict[str, Any]]:
        return {source.name: source.snapshot for source in self.sources if source.snapshot}

    @property
    def implied(self) -> dict[str, dict[str, Any]]:
        return {path: settings for source in self.sources for path, settings in source.implied.items()}

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with retries.impatiently(), suppress(OSError):  # else `clean` finds them
                self._remove_own_files()
            raise

    def write(self, files: list[SourceFile]) -> Written:
        self.pool.size_for(sum(file.text_bytes for file in files) / _BYTES_PER_SECOND)
        self.pool.start()
        whole, pieces = Written(), cut_into_pieces(files, self.sources, self.job.reading, self.pool.slots)
        with self.run.stage("read"), progress("ingest", sum(f.size for f in files), units.size) as advance:
            for piece, written in self._written(pieces):
                whole.add(written)
                advance(piece.size)
        whole.partitions.sort(key=lambda partition: partition.file)
        self.remarks.extend(whole.remarks[:_MOST_REMARKS])
        return whole

    def roles(self, written: Written, before: Mapping[str, Role]) -> dict[str, Role]:
        roles = {}
        for role, path in self.job.roles.items():
            counts = {
                kind: count for (own, kind), count in written.role_counts.items() if own == role and count
            }
            old = [before[role]] if role in before else []
            if count := sum(counts.values()) + sum(each.count for each in old):
                roles[role] = Role(
                    spell(path), str(common_type([*counts, *(e.arrow_type for e in old)])), count
                )
        if self.needs_ids and "id" not in roles:
            raise InputError(
                "--append follows a table's rows by their ids, and these have none. Pass --id FIELD."
            )
        return roles

    def without(self, records: Records, rows: Index) -> Records:
        """Partitions that lose no row stay as they are."""
        kept = records.only(np.delete(records.rows(), rows))
        sizes = {partition.file: partition.rows for partition in records.partitions}
        jobs = [
            (part, f"{PARTITIONS}/{self.job.run}-kept-{number:06}.parquet")
            for number, part in enumerate(kept.each())
            if len(part) < sizes[part.partitions[0].file]
        ]
        with self.run.stage("rewrite"):
            anew = dict(
                zip((p.partitions[0].file for p, _ in jobs), self.pool.map(_rewrite, jobs), strict=True)
            )
        return Records(records.root, tuple(anew.get(p.file, p) for p in kept.partitions), records.roles)

    def confirm(self, corpus: Corpus) -> None:
        """Before it is published."""
        self.run.lock.confirm()
        if not corpus.is_whole:
            raise StoreError(
                f"{corpus.root} lacks files that this run wrote. Do all workers see this folder?"
            )

    def store_summary(self, summary: Summary) -> str:
        write_summary(self.job.out / (file := f"{SUMMARIES}/{self.job.run}.json.gz"), summary)
        return file

    def remove_unused(self, manifest: CorpusManifest, prefix: str = "") -> None:
        """Of this run and earlier ones. A later generation's files may be another run's."""
        for file in set(self._files(prefix)) - manifest.files:
            if (number := file.partition("/")[2][:6]).isdigit() and int(number) <= manifest.generation:
                (self.job.out / file).remove()

    def _files(self, prefix: str) -> list[str]:
        names = ((folder, name) for folder in FOLDERS for name in (self.job.out / folder).names())
        return [f"{folder}/{name}" for folder, name in names if name.startswith(prefix)]

    def _remove_own_files(self) -> None:
        published = CorpusManifest.latest(self.job.out)
        for file in set(self._files(self.job.run)) - (published.files if published else set()):
            (self.job.out / file).remove()
        for folder in (self.job.out / name for name in FOLDERS):
            if folder.is_local and not folder.names():
                folder.remove()

    def _written(self, pieces: list[Piece]) -> Iterator[tuple[Piece, Written]]:
        """A piece from the middle of a file learns its line numbers only now, from the pieces before it."""
        lines, out = 0, self.job.out
        with closing(self.pool.map(write_piece, pieces, self.job)) as results:
            for piece in pieces:
                before = lines if piece.span and piece.span[0] else 0
                try:
                    written = next(results)
                except BadRecordError as error:
                    raise error.after(before) from None
                written.partitions = [replace(each, lines_before=before) for each in written.partitions]
                for file in written.quarantined if before else ():
                    rejects = (Reject(**json.loads(line)) for line in (out / file).read().splitlines())
                    write_rejects(out / file, [each._replace(line=each.line + before) for each in rejects])
                lines = before + written.lines
                yield piece, written


def _rewrite(job: tuple[Records, str]) -> Partition:
    return rewrite_partition(*job)
