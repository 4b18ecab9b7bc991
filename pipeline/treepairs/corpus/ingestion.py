"""`ingest`: one pass over the sources, then checks, then the manifest."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from treepairs.columns.paths import parse, spell
from treepairs.columns.roles import common_type, role_paths
from treepairs.corpus import checks, notes
from treepairs.corpus.manifest import (
    FIELDS,
    PARTITIONS,
    QUARANTINE,
    SUMMARIES,
    CorpusManifest,
    Recipe,
    Role,
)
from treepairs.corpus.overrides import FieldsArgument, keep_edits, read_overrides
from treepairs.corpus.store import Corpus, write_summary
from treepairs.corpus.writing import Ingest, Written, write_piece, write_rejects
from treepairs.errors import InputError, did_you_mean, require_choice
from treepairs.runtime import units
from treepairs.runtime.manifests import require_own_folder
from treepairs.runtime.pool import Pool
from treepairs.runtime.progress import log, progress
from treepairs.runtime.storage import Place, Url
from treepairs.schema.fieldsfile import Overrides, render
from treepairs.schema.inference import Inferred
from treepairs.sources.files import Piece, check_reading, cut_into_pieces, find_files
from treepairs.sources.records import BadRecordError, ReadOptions, Reject

if TYPE_CHECKING:
    from distributed import Client

_FOLDERS = (PARTITIONS, SUMMARIES, QUARANTINE)
_BYTES_PER_SECOND = 20e6  # on one core, roughly


def ingest(
    sources: Url | Sequence[Url],
    out: Url,
    *,
    id: str | None = None,
    label: str | None = None,
    split: str | None = None,
    fields: FieldsArgument = None,
    format: str | None = None,
    records: str | None = None,
    encoding: str = "utf-8",
    on_error: str = "fail",
    rebuild: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
) -> dict[str, Any]:
    """Turn files, folders or globs of records into a corpus at `out`, and return a summary.

    The arguments are those of `treepairs ingest`; `fields` may also be a mapping.
    """
    began, root, overrides = time.monotonic(), Place.at(out), read_overrides(fields)
    check_options(None, format, records, encoding, on_error)
    old = CorpusManifest.latest(root)
    require_own_folder(root, {FIELDS, *_FOLDERS})
    reading = ReadOptions(format, encoding, _keys(records))
    named = {"id": id, "label": label, "split": split}
    files = find_files([sources] if isinstance(sources, str | os.PathLike) else sources, reading, root)
    recipe = Recipe(
        files, named | {"format": format, "records": records, "encoding": encoding, "on_error": on_error}
    )
    if old and not rebuild and old.batches != [recipe]:
        what = "sources" if old.batches[0].sources != files else "options"
        raise InputError(f"{root} is already a corpus, made with other {what}. Pass --rebuild to replace it.")
    generation = old.generation + 1 if old else 1
    job = Ingest(
        root, f"{generation:06}-{uuid.uuid4().hex[:8]}", reading, role_paths(named), on_error != "fail"
    )
    kept = old if old and not rebuild and Corpus(root, old).is_whole else None
    with Pool(workers, scheduler, client) as pool:
        if kept and _fields_stand(root, kept, overrides):
            log.info("%s is up to date.", root)
            corpus = Corpus(root, kept)
            inferred = corpus.infer(pool)
        else:
            with _all_or_nothing(job):
                manifest = kept or _write_partitions(job, recipe, pool)
                corpus = Corpus(root, replace(manifest, generation=generation, overrides=overrides.spelled()))
                inferred = _publish(corpus, overrides, pool, old)
            _remove_unused(corpus)
        return _summary(corpus, inferred) | {"workers": pool.slots, "seconds": time.monotonic() - began}


def check_options(
    fields: FieldsArgument = None,
    format: str | None = None,
    records: str | None = None,
    encoding: str = "utf-8",
    on_error: str = "fail",
) -> None:
    require_choice("--on-error choice", on_error, ("fail", "quarantine"))
    check_reading(ReadOptions(format, encoding, _keys(records)))
    if isinstance(fields, Mapping):  # a file may be one that an earlier step of a job writes
        read_overrides(fields)


def _keys(records: str | None) -> tuple[str, ...]:
    path = parse(records.removesuffix("[]")) if records else ()
    if not all(isinstance(step, str) for step in path):
        raise InputError(f'--records takes a key, or keys joined by dots; "{records}" is neither.')
    return tuple(map(str, path))


@contextmanager
def _all_or_nothing(job: Ingest) -> Iterator[None]:
    existed = job.out.exists()
    try:
        yield
    except BaseException:
        published = CorpusManifest.latest(job.out)
        if published and job.run in published.summary:
            raise
        for folder in (job.out / name for name in _FOLDERS):
            for name in folder.names():
                if name.startswith(job.run):
                    (folder / name).remove()
            if not folder.names():
                folder.remove()
        if not existed and not job.out.names():
            job.out.remove()
        raise


def _write_partitions(job: Ingest, recipe: Recipe, pool: Pool) -> CorpusManifest:
    pool.size_for(sum(file.text_bytes for file in recipe.sources) / _BYTES_PER_SECOND)
    pool.start()
    whole = Written()
    pieces = cut_into_pieces(recipe.sources, job.reading, pool.slots)
    with progress("ingest", sum(file.size for file in recipe.sources), units.size) as advance:
        for piece, written in _written_pieces(pieces, job, pool):
            whole.add(written)
            advance(piece.size)
    if not whole.partitions:
        unreadable = " that can be read; drop --on-error quarantine to see why" if whole.quarantined else ""
        raise InputError(f"{Place(recipe.sources[0].url)} and any other sources hold no records{unreadable}.")
    roles = {}
    for role, path in job.roles.items():
        types = {kind: count for (own, kind), count in whole.role_counts.items() if own == role}
        if count := sum(types.values()):
            roles[role] = Role(spell(path), str(common_type(types)), count)
        elif recipe.options[role]:
            advice = did_you_mean(spell(path), whole.summary.fields)
            raise InputError(f'No record has a value for --{role} "{spell(path)}". {advice}')
    summary = f"{SUMMARIES}/{job.run}.json.gz"
    write_summary(job.out / summary, whole.summary)
    return CorpusManifest(
        version=CorpusManifest.newest_version,
        generation=0,
        batches=[recipe],
        tables={"records": sorted(whole.partitions, key=lambda partition: partition.file)},
        roles=roles,
        summary=summary,
        overrides={},
        quarantined=dict(sorted(whole.quarantined.items())),
    )


def _written_pieces(pieces: list[Piece], job: Ingest, pool: Pool) -> Iterator[tuple[Piece, Written]]:
    """A piece from the middle of a file learns its line numbers only now, from the pieces before it."""
    lines = 0
    with closing(pool.map(write_piece, pieces, job)) as results:
        for piece in pieces:
            before = lines if piece.span and piece.span[0] else 0
            try:
                written = next(results)
            except BadRecordError as error:
                raise error.after(before) from None
            written.partitions = [replace(partition, lines_before=before) for partition in written.partitions]
            for file in written.quarantined if before else ():
                rejects = (Reject(**json.loads(line)) for line in (job.out / file).read().splitlines())
                write_rejects(job.out / file, [each._replace(line=each.line + before) for each in rejects])
            lines = before + written.lines
            yield piece, written


def _publish(corpus: Corpus, overrides: Overrides, pool: Pool, old: CorpusManifest | None) -> Inferred:
    checks.check_ids(corpus.records, pool)
    inferred = corpus.infer(pool, overrides)
    if overrides.entries or _spans_all_floats(inferred):
        checks.check_fit(corpus.records, inferred.schema, pool)
    root, text = corpus.root, render(inferred.schema).encode()
    if not replace(corpus.manifest, fields_digest=xxh3_64_hexdigest(text)).publish(root):
        raise InputError(f"Another ingest finished {root} first, so this one has been dropped.")
    if old and _is_edited(root, old):
        keep_edits(root)
    (root / FIELDS).write(text)
    return inferred


def _is_edited(root: Place, manifest: CorpusManifest) -> bool:
    return (root / FIELDS).exists() and xxh3_64_hexdigest((root / FIELDS).read()) != manifest.fields_digest


def _fields_stand(root: Place, manifest: CorpusManifest, overrides: Overrides) -> bool:
    """Edits stay in force, unless --fields is given."""
    overruled = overrides.entries and _is_edited(root, manifest)
    return manifest.overrides == overrides.spelled() and (root / FIELDS).exists() and not overruled


def _spans_all_floats(inferred: Inferred) -> bool:
    """The one way in which values can fail to fit the settings that were inferred from them."""
    moments = (summary.scalars().numbers for summary in inferred.summaries.values())
    return any(each.high - each.low == float("inf") for each in moments)


def _remove_unused(corpus: Corpus) -> None:
    """Of replaced generations and killed runs."""
    manifest = corpus.manifest
    used = {
        manifest.summary,
        *manifest.quarantined,
        *(partition.file for partition in corpus.records.partitions),
    }
    for folder in _FOLDERS:
        for name in (corpus.root / folder).names():
            if f"{folder}/{name}" not in used and name[:6].isdigit() and int(name[:6]) <= manifest.generation:
                (corpus.root / folder / name).remove()


def _summary(corpus: Corpus, inferred: Inferred) -> dict[str, Any]:
    said = list(notes.notes(corpus.manifest, inferred))
    warned = list(notes.warnings(corpus.manifest, inferred))
    for note in said:
        log.info("%s", note)
    for warning in warned:
        log.warning("%s", warning)
    return {
        "corpus": corpus.root.url,
        "records": len(corpus.records),
        "partitions": len(corpus.records.partitions),
        "fields": sum(not field.children and field.kind != "ignore" for field in inferred.schema.walk()),
        "quarantined": sum(corpus.manifest.quarantined.values()),
        "notes": said,
        "warnings": warned,
    }
