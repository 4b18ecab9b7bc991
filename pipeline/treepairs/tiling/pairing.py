"""`pairs`: work out what is asked, and which generation of the result answers it."""

from __future__ import annotations

import math
import time
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from treepairs.corpus.store import Corpus
from treepairs.errors import InputError, require_choice
from treepairs.model import lexicons
from treepairs.model.store import Model
from treepairs.model.suitability import require_a_field, warn_of_new_fields, with_unlearned_texts
from treepairs.runtime.manifests import require_own_folder
from treepairs.runtime.pool import Pool
from treepairs.runtime.progress import log
from treepairs.runtime.storage import Place, Url
from treepairs.schema.fields import BAG_DISTANCES, Field, flatten, ignoring, with_bag_distance
from treepairs.tiling.generations import GENERATIONS, Generation, Request, ResultManifest
from treepairs.tiling.planning import Side, plan_work
from treepairs.tiling.result import Stored, damage
from treepairs.tiling.running import Run

if TYPE_CHECKING:
    from distributed import Client


def pairs(
    corpus: Url,
    out: Url,
    *,
    model: Url | None = None,
    bag: str | None = None,
    against: Url | None = None,
    knn: int | None = None,
    radius: float | None = None,
    tile: int | None = None,
    dry_run: bool = False,
    rebuild: bool = False,
    device: str = "auto",
    memory_limit: int | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
) -> dict[str, Any]:
    """Compute a corpus's distances into a result at `out`, and return a summary. `load` opens the result.

    The arguments are those of `treepairs pairs`. A second call computes only what is missing.
    """
    began, root = time.monotonic(), Place.at(out)
    check_options(bag, knn, radius, tile)
    own, reference = Corpus.open(corpus), None if against is None else Corpus.open(against)
    learned = None if model is None else Model.open(model)
    published = ResultManifest.latest(root)
    require_own_folder(root, ResultManifest, {GENERATIONS})
    with Pool(workers, scheduler, client, memory_limit, device) as pool:
        rows = Side(own, own.infer(pool))
        columns = Side(reference, reference.infer(pool)) if reference else rows
        schema = with_bag_distance(_schema(rows, columns, learned), bag)
        request = Request(
            partitions=own.fingerprints,
            against=reference.fingerprints if reference else None,
            fields=flatten(schema),
            knn=None if knn is None else int(knn),
            radius=None if radius is None else float(radius),
            lexicons=(learned.lexicons_in(schema) if learned else {}) | lexicons.vector_digests(schema),
        )
        if not rebuild and published and published.plan.request == request:
            if not (fault := damage(root, published)):
                log.info("%s is up to date.", root)
                return Stored(root, published).describe() | {
                    "pairs_computed": 0,
                    "seconds": time.monotonic() - began,
                }
            log.warning("%s is damaged (%s), and is being built anew.", root, fault)
        generation = Generation(root, published.generation + 1 if published else 1, request)
        if not (rebuild or dry_run):
            generation.refuse_if_changed(published)
        schema = lexicons.for_corpus(
            schema, [generation.folder], pool, columns.corpus, own if reference else None
        )
        work = plan_work(rows, columns, schema, pool, tile, request.knn)
        if pool.gpu:
            log.info("Checking the GPU's kernels against the CPU's.")
            pool.on_each_device(work.get_ready)
        unchecked = (
            {rows, columns} if learned else {rows} - {columns}
        )  # ingest tried only a corpus's own fields
        run = Run(generation, work, pool, dry_run)
        summary = run.estimate() if dry_run else run.complete([side.corpus.records for side in unchecked])
    where = {"device": pool.device, "gpu": pool.gpu or None, "workers": pool.slots}
    return summary | where | {"seconds": time.monotonic() - began}


def _schema(rows: Side, columns: Side, model: Model | None) -> Field:
    schema = model.schema if model else columns.inferred.schema
    for side in dict.fromkeys([rows, columns]):
        warn_of_new_fields(side.inferred, schema, "model" if model else "reference")
        if model and not side.corpus.summary.values:
            require_a_field(schema, side.corpus.summary.fields, model.root)
        schema = ignoring(schema, side.corpus.role_paths.values())
    return with_unlearned_texts(schema, model is not None)


def check_options(
    bag: str | None = None, knn: int | None = None, radius: float | None = None, tile: int | None = None
) -> None:
    if bag is not None:
        require_choice("bag distance", bag, BAG_DISTANCES)
    if knn is not None and radius is not None:
        raise InputError("Give --knn or --radius, not both.")
    for name, value in (("knn", knn), ("tile", tile)):
        if value is not None and (not isinstance(value, Integral) or value < 1):
            raise InputError(f"--{name} must be a whole number, at least 1, not {value}.")
    if radius is not None and not (isinstance(radius, Real) and 0 <= radius < math.inf):
        raise InputError(f"--radius must be a finite number, at least 0, not {radius}.")
