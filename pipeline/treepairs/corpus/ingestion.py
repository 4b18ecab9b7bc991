"""`ingest`: work out what is asked, and build the corpus or append to it."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from treepairs.columns.paths import parse
from treepairs.columns.roles import ROLES, role_paths
from treepairs.corpus import notes
from treepairs.corpus.appending import Append, Report
from treepairs.corpus.building import build
from treepairs.corpus.ids import ON_DUPLICATE
from treepairs.corpus.intake import Intake
from treepairs.corpus.manifest import FIELDS, FOLDERS, CorpusManifest
from treepairs.corpus.overrides import FieldsArgument, read_overrides
from treepairs.corpus.store import Corpus
from treepairs.corpus.writing import Ingest
from treepairs.errors import InputError, did_you_mean, require_choice
from treepairs.runtime.manifests import require_own_folder
from treepairs.runtime.pool import Pool
from treepairs.runtime.progress import log
from treepairs.runtime.runs import Run
from treepairs.runtime.storage import Place, Url
from treepairs.schema.inference import Inferred
from treepairs.sources.conditions import Condition
from treepairs.sources.finding import check_reading, find_sources
from treepairs.sources.records import ReadOptions

if TYPE_CHECKING:
    from distributed import Client


def ingest(
    sources: Url | Sequence[Url],
    out: Url,
    *,
    id: str | None = None,
    label: str | None = None,
    split: str | None = None,
    fields: FieldsArgument = None,
    append: bool = False,
    where: str | None = None,
    format: str | None = None,
    records: str | None = None,
    encoding: str = "utf-8",
    on_error: str = "fail",
    on_duplicate: str = "fail",
    rebuild: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
) -> dict[str, Any]:
    """Turn files, folders, globs or tables of records into a corpus at `out`, and return a summary.

    The arguments are those of `treepairs ingest`; `fields` may also be a mapping.
    """
    root, overrides = Place.at(out), read_overrides(fields)
    check_options(None, where, format, records, encoding, on_error, on_duplicate)
    require_own_folder(root, CorpusManifest, {FIELDS, *FOLDERS})
    with Run("ingest", root) as run, Pool(workers, scheduler, client) as pool:
        old = Corpus(root, manifest) if (manifest := CorpusManifest.latest(root)) else None
        base = old if append and not rebuild else None
        options = {"id": id, "label": label, "split": split} | ({"where": where} if where else {})
        options = _inherited(options, base) if base else options
        options |= {"format": format, "records": records, "encoding": encoding, "on_error": on_error}
        options |= {} if on_duplicate == "fail" else {"on_duplicate": on_duplicate}
        reading = _reading(options.get("where"), format, records, encoding)
        with run.stage("list"):
            urls = [sources] if isinstance(sources, str | os.PathLike) else sources
            found = find_sources(urls, reading, root, base.manifest.seen if base else ())
        name = f"{manifest.generation + 1 if manifest else 1:06}-{uuid.uuid4().hex[:8]}"
        job = Ingest(root, name, reading, role_paths(options), on_error != "fail")
        intake = Intake(job, found, options, pool, run, needs_ids=append and any(s.snapshot for s in found))
        if base:
            corpus, inferred, report = Append(intake, base).complete(overrides)
        else:
            corpus, inferred, report = *build(intake, old, overrides, rebuild), None
        return run.done(
            _summary(corpus, inferred, report, reading.where) | {"workers": pool.slots} | pool.costs()
        )


def check_options(
    fields: FieldsArgument = None,
    where: str | None = None,
    format: str | None = None,
    records: str | None = None,
    encoding: str = "utf-8",
    on_error: str = "fail",
    on_duplicate: str = "fail",
) -> None:
    require_choice("--on-error choice", on_error, ("fail", "quarantine"))
    require_choice("--on-duplicate choice", on_duplicate, ON_DUPLICATE)
    check_reading(_reading(where, format, records, encoding))
    if isinstance(fields, Mapping):  # a file may be one that an earlier step of a job writes
        read_overrides(fields)


def _reading(where: str | None, format: str | None, records: str | None, encoding: str) -> ReadOptions:
    return ReadOptions(format, encoding, _keys(records), Condition.parse(where) if where else None)


def _inherited(given: dict[str, Any], base: Corpus) -> dict[str, Any]:
    """The options that hold for a whole corpus need not be repeated, and cannot change."""
    before = {
        name: value for name, value in base.manifest.batches[-1].options.items() if name in (*ROLES, "where")
    }
    for name, value in given.items():
        if value is not None and value != (was := before.get(name)) and not (was is None and value == name):
            made = f"without --{name}" if was is None else f"with --{name} {was!r}"
            raise InputError(
                f"{base.root} was made {made}, "
                "and --append cannot change that. Leave the option out, or pass --rebuild."
            )
    return before


def _keys(records: str | None) -> tuple[str, ...]:
    path = parse(records.removesuffix("[]")) if records else ()
    if not all(isinstance(step, str) for step in path):
        raise InputError(f'--records takes a key, or keys joined by dots; "{records}" is neither.')
    return tuple(map(str, path))


def _summary(
    corpus: Corpus, inferred: Inferred, report: Report | None, where: Condition | None
) -> dict[str, Any]:
    """An append says only what is news."""
    manifest = corpus.manifest
    said = [] if report else list(notes.notes(manifest, inferred))
    warned = list(report.warnings() if report else notes.warnings(manifest, inferred))
    if not report and where:
        warned += _unmet(where, corpus)
    for note in said:
        log.info("%s", note)
    for warning in warned:
        log.warning("%s", warning)
    return {
        "corpus": corpus.root.url,
        "generation": manifest.generation,
        "records": len(corpus.records),
        "partitions": len(corpus.records.partitions),
        "fields": sum(not field.children and field.kind != "ignore" for field in inferred.schema.walk()),
        "quarantined": sum(manifest.quarantined.values()),
        **(asdict(report) if report else {}),
        "snapshots": manifest.snapshots,
        "notes": said,
        "warnings": warned,
    }


def _unmet(where: Condition, corpus: Corpus) -> Iterator[str]:
    """Files have no schema that could tell a misspelt name at the start."""
    known = {*corpus.summary.fields, *(str(path[0]) for path in corpus.role_paths.values())}
    named = {each.keys[0] for each in where.comparisons() if each.value is not None}
    for key in [] if corpus.summary.values else sorted(named - known):
        yield f'--where compares "{key}", which no record that it kept has. {did_you_mean(key, known)}'
