"""`ingest --append`: take in what has changed. Rows that stay keep their order, and new ones follow them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from treepairs.columns.column import NO_SLOTS, Index
from treepairs.corpus import freezing, ids, lineage, notes, vocabulary
from treepairs.corpus.checks import misfits
from treepairs.corpus.intake import Intake
from treepairs.corpus.manifest import FIELDS, QUARANTINE, SUMMARIES, CorpusManifest, Recipe
from treepairs.corpus.overrides import keep_edits
from treepairs.corpus.reconciling import FileChanges, RowChanges, needs_an_id
from treepairs.corpus.records import Records
from treepairs.corpus.store import Corpus, digest_of_fields, recounted, summarise_all
from treepairs.corpus.writing import Written, write_rejects
from treepairs.errors import InputError
from treepairs.runtime.progress import log
from treepairs.schema.fields import Field, flatten, ignoring, text_fields
from treepairs.schema.fieldsfile import Overrides, render
from treepairs.schema.inference import Inferred, described
from treepairs.schema.summary import Summary, merge
from treepairs.sources.finding import in_row_order
from treepairs.sources.records import Reject


@dataclass
class Report:
    added: int = 0
    updated: int = 0
    deleted: int = 0
    set_aside: int = 0
    new_fields: list[str] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)

    def warnings(self) -> Iterator[str]:
        if self.set_aside:
            yield notes.set_aside(self.set_aside)
        for path in self.new_fields:
            yield f'"{path}" is new. It stays out of the distance until you edit fields.yaml or rebuild.'
        yield from (f"Drift in the new records: {change}." for change in self.drift)


class Append:
    def __init__(self, intake: Intake, old: Corpus) -> None:
        self.intake, self.old, self.pool, self.root = intake, old, intake.pool, old.root
        self.report = Report()

    def complete(self, overrides: Overrides) -> tuple[Corpus, Inferred, Report]:
        intake, old = self.intake, self.old
        if overrides.entries and overrides.spelled() != old.manifest.overrides:
            raise InputError(
                f"{self.root} was made with other --fields, and --append keeps its fields as they are.\n"
                f"Edit {self.root / FIELDS}, or pass --rebuild."
            )
        if not old.is_whole:
            raise InputError(f"{self.root} has lost a file, or one is cut short. Ingest with --rebuild.")
        old.restore_fields_file()
        before = old.infer(self.pool)
        files = FileChanges.between(old.manifest, intake.sources, intake.on_duplicate != "fail")
        if not (files.unread or files.outdated):
            log.info("%s is up to date.", self.root)
            return old, before, self.report
        with intake.all_or_nothing():
            manifest, added = self._taken_in(files, before.schema)
            corpus, inferred = self._with_frozen_fields(manifest, before, added)
            intake.confirm(corpus)
            if not corpus.manifest.publish(self.root):
                raise InputError(f"Another ingest finished {self.root} first, so this one has been dropped.")
        intake.remove_unused(corpus.manifest, intake.job.run)
        return corpus, inferred, self.report

    def _taken_in(self, files: FileChanges, schema: Field) -> tuple[CorpusManifest, Summary]:
        """The next manifest but for its fields, and a summary of the rows that are new."""
        intake, old = self.intake, self.old.manifest
        unread = [file for file in in_row_order(intake.sources) if file.url in files.unread]
        written = intake.write(unread)
        every = Records(
            self.root, (*self.old.records.partitions, *written.partitions), intake.roles(written, old.roles)
        )
        with intake.run.stage("check"):
            unfit = self._set_aside_misfits(every, schema, written)
        with intake.run.stage("compare"):
            rows = self._changed_rows(every, files, unfit)
        self.report.updated, self.report.set_aside = rows.updated, sum(written.quarantined.values())
        self.report.added, self.report.deleted = (
            len(each) - rows.updated for each in (rows.added, rows.removed)
        )
        earlier = (
            [file for file in batch.sources if file.url not in files.outdated] for batch in old.batches
        )
        manifest = replace(
            old,
            generation=old.generation + 1,
            batches=[
                *(
                    Recipe(kept, batch.options)
                    for kept, batch in zip(earlier, old.batches, strict=True)
                    if kept
                ),
                Recipe(unread + files.moved, intake.options),
            ],
            quarantined=old.quarantined | dict(sorted(written.quarantined.items())),
            snapshots=old.snapshots | intake.snapshots,
        )
        if not (len(rows.added) or len(rows.removed)):
            return manifest, Summary()
        return self._with_rows(manifest, every, rows, written, schema)

    def _changed_rows(self, every: Records, files: FileChanges, unfit: Index) -> RowChanges:
        intake, first_read = self.intake, len(self.old.records)
        doubtful = files.doubtful_rows(self.old.records, intake.job.reading.where, self.pool)
        read, exempt = np.setdiff1d(np.arange(first_read, len(every)), unfit), np.union1d(doubtful, unfit)
        repeated = ids.duplicates(every, intake.on_duplicate, self.pool, exempt) if len(read) else NO_SLOTS
        doubtful, read = np.union1d(doubtful, repeated[repeated < first_read]), np.setdiff1d(read, repeated)
        tables = tuple(source.name for source in intake.sources if source.is_table)
        rows = RowChanges.between(every, doubtful, read, tables, self.pool)
        if len(rows.removed) and "id" not in every.roles:
            raise needs_an_id(f"{every.name(int(rows.removed[0]))} has changed or is gone")
        return rows

    def _set_aside_misfits(self, every: Records, schema: Field, written: Written) -> Index:
        """The rows that have been read whose values the frozen fields cannot take."""
        read = np.arange(len(self.old.records), len(every))
        if not len(read) or not (found := misfits(new := every.only(read), schema, self.pool)):
            return NO_SLOTS
        if not self.intake.job.quarantine:
            row, reason = next(iter(found.items()))
            raise InputError(
                f"{new.name(row)}: {reason}, and --append keeps the fields as they are.\n"
                "Fix the record, pass --on-error quarantine to set it aside, or infer anew with --rebuild."
            )
        places = new.only(np.array(list(found))).places().to_pylist()
        rejects = [
            Reject(**place, text="", reason=why) for place, why in zip(places, found.values(), strict=True)
        ]
        write_rejects(self.root / (file := f"{QUARANTINE}/{self.intake.job.run}-misfits.jsonl"), rejects)
        written.quarantined[file] = len(rejects)
        return read[list(found)]

    def _with_rows(
        self, manifest: CorpusManifest, every: Records, rows: RowChanges, written: Written, schema: Field
    ) -> tuple[CorpusManifest, Summary]:
        intake, old = self.intake, self.old
        spare: Index = np.setdiff1d(np.arange(len(old.records), len(every)), rows.added)
        if len(rows.removed) + len(spare) == len(every):
            raise InputError(f"The sources hold no records now, so {self.root} has been left as it was.")
        records = intake.without(every, np.concatenate([rows.removed, spare]))
        with intake.run.stage("summarise"):
            added = summarise_all(every.only(rows.added), self.pool) if len(spare) else written.summary
            whole = summarise_all(records, self.pool) if len(rows.removed) else merge([old.summary, added])
            records = recounted(records, self.pool) if len(records) < len(every) else records
            words = self._frozen_vocabulary(schema)
        manifest = replace(
            manifest,
            tables={"records": list(records.partitions)},
            roles=records.roles,
            summary=intake.store_summary(whole),
            history=[*manifest.history, lineage.step_from(old, rows.removed, intake.job.run)],
            vocabulary=words,
        )
        return manifest, added

    def _frozen_vocabulary(self, schema: Field) -> str:
        """Counted now, while the records are still those that earlier results were computed from."""
        old, known = self.old, self.old.vocabulary
        if not (lacking := [field for field in text_fields(schema) if field.path not in known]):
            return old.manifest.vocabulary
        counted = vocabulary.of_corpus(old.records, None, schema, lacking, self.pool)
        file = f"{SUMMARIES}/{self.intake.job.run}.words.parquet"
        vocabulary.write(self.root / file, known | counted)
        return file

    def _with_frozen_fields(
        self, manifest: CorpusManifest, before: Inferred, added: Summary
    ) -> tuple[Corpus, Inferred]:
        corpus = Corpus(self.root, manifest)
        schema = ignoring(before.schema, corpus.role_paths.values())
        schema = freezing.frozen(before.schema, corpus.infer(self.pool, Overrides(flatten(schema))).schema)
        first = manifest.baselines or freezing.baselines(before)
        manifest = replace(manifest, baselines=first)
        if flatten(schema) != flatten(corpus.infer(self.pool).schema):
            # Before the manifest: it gives the old records the same distances, so a stop does no harm.
            if self.old.is_edited:
                keep_edits(self.root)
            (self.root / FIELDS).write((fields := render(schema)).encode())
            manifest = replace(manifest, fields=fields, fields_digest=digest_of_fields(fields))
        news = described(schema, added)
        self.report.new_fields = freezing.new_fields(before, news)
        self.report.drift = list(freezing.drift(first, before, news))
        return Corpus(self.root, manifest), described(schema, corpus.summary)
