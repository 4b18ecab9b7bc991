"""`pairs`: plan a generation, compute the cells that it lacks, and publish it."""

from __future__ import annotations

import math
import time
from collections import Counter
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from treepairs.corpus.checks import check_fit
from treepairs.corpus.store import Corpus
from treepairs.errors import InputError, require_choice
from treepairs.runtime import units
from treepairs.runtime.manifests import require_own_folder
from treepairs.runtime.pool import Pool
from treepairs.runtime.progress import log, progress
from treepairs.runtime.storage import Place, Url
from treepairs.schema.fields import BAG_DISTANCES, flatten, ignoring, with_bag_distance
from treepairs.tiling import sizing, tables
from treepairs.tiling.blocks import forget_blocks
from treepairs.tiling.checkpoints import Checkpoints
from treepairs.tiling.edges import Selection
from treepairs.tiling.generations import GENERATIONS, Generation, Plan, Request, ResultManifest
from treepairs.tiling.grid import Grid
from treepairs.tiling.matrix import MatrixStore
from treepairs.tiling.planning import Outlook, Side, plan_work, warn_of_new_fields
from treepairs.tiling.probe import probe
from treepairs.tiling.result import Stored, damage
from treepairs.tiling.tiles import Work, take_account

if TYPE_CHECKING:
    from distributed import Client

_PATIENCE, _DRY_RUN_PATIENCE = 0.05, 1.0  # seconds for a timed tile


def pairs(
    corpus: Url,
    out: Url,
    *,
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
    published = ResultManifest.latest(root)
    require_own_folder(root, {GENERATIONS})
    with Pool(workers, scheduler, client, memory_limit, device) as pool:
        rows = Side(own, own.infer(pool))
        columns = Side(reference, reference.infer(pool)) if reference else rows
        warn_of_new_fields(rows, columns)
        schema = ignoring(with_bag_distance(columns.inferred.schema, bag), own.role_paths.values())
        request = Request(
            partitions=own.fingerprints,
            against=reference.fingerprints if reference else None,
            fields=flatten(schema),
            knn=None if knn is None else int(knn),
            radius=None if radius is None else float(radius),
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
        work = plan_work(rows, columns, schema, pool, tile, request.knn)
        if pool.gpu:
            log.info("Checking the GPU's kernels against the CPU's.")
            pool.on_each_device(work.get_ready)
        run = _Run(generation, work, pool, dry_run)
        summary = run.estimate() if dry_run else run.complete()
    where = {"device": pool.device, "gpu": pool.gpu or None, "workers": pool.slots}
    return summary | where | {"seconds": time.monotonic() - began}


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


class _Run:
    def __init__(self, generation: Generation, work: Work, pool: Pool, dry_run: bool) -> None:
        self.generation, self.work, self.pool = generation, work, pool
        request, sizes = generation.request, (len(work.rows), len(work.columns))
        begun = generation.begun()
        grid = begun.grid if begun else Grid(*sizes, Grid.cell_for(*sizes), request.against is None)
        patience = _DRY_RUN_PATIENCE if dry_run else _PATIENCE
        pool.watch(pool.compute(probe, work, grid.symmetric, request.radius, patience))
        self.probe = pool.next_finished().result()
        self.outlook = Outlook.of(request, grid, self.probe, MatrixStore(generation.folder, grid))
        band = sizing.band_rows(grid, work.budget, self.outlook.neighbours_per_row)
        self.plan = begun or Plan(request, *sizes, grid.cell, band)
        self.done = self.store().done(pool)
        self.pairs_left = grid.pairs_left(self.done)
        pool.size_for(self.pairs_left / self.probe.rate)
        self.refusal = self.outlook.refusal(
            request, grid, 1 - self.done.mean(), generation.root.free_bytes(), pool
        )

    def store(self) -> MatrixStore | Checkpoints:
        plan, folder = self.plan, self.generation.folder
        if plan.request.is_matrix:
            return MatrixStore(folder, plan.grid)
        most_edges = (self.pool.memory - sizing.PROCESS_BYTES) // sizing.EDGE_BYTES
        return Checkpoints(
            folder, plan.grid, plan.band, Selection(plan.request.knn, plan.request.radius, most_edges)
        )

    def estimate(self) -> dict[str, Any]:
        if self.refusal:
            log.warning("This run would be refused. %s", self.refusal)
        rate = self.probe.rate * self.pool.slots
        return self.plan.describe(self.generation.root) | {
            "dry_run": True,
            "pairs_left": self.pairs_left,
            "estimated_pairs_per_second": rate,
            "estimated_seconds": self.pairs_left / rate,
            "projected_memory_bytes": self.work.budget.peak_bytes,
            "estimated_output_bytes": self.outlook.output_bytes,
        }

    def complete(self) -> dict[str, Any]:
        if self.refusal:
            raise InputError(self.refusal)
        pool, grid, store = self.pool, self.plan.grid, self.store()
        pool.start()
        if not grid.symmetric and not self.done.any():
            check_fit(self.work.rows, self.work.schema, pool)
        if self.generation.begin(self.plan) != self.plan:
            raise InputError(f"Another run has just begun {self.generation.root}. Let it finish.")
        side = sizing.task_side(
            grid, self.work.budget, self.probe.rate, pool.slots, self.probe.density, self.plan.request.knn
        )
        work = replace(self.work, budget=sizing.fitted_to_tasks(self.work.budget, side, grid.cell))
        if self.done.any():
            log.info(
                "Resuming with %s of %s pairs left.", *map(units.quantity, (self.pairs_left, grid.pairs))
            )
        pool.at_exit(forget_blocks)
        device = f"cuda: {pool.gpu}" if pool.gpu else "cpu"
        log.info("Computing on %s (%s).", units.plural(pool.slots, "worker"), device)
        began = time.monotonic()
        with progress("pairs", self.pairs_left, lambda count: f"{units.quantity(count)} pairs") as advance:
            store.fill(grid.tasks(side, self.done), work, pool, advance)
        rate = self.pairs_left / (time.monotonic() - began)
        return Stored(self.generation.root, self._publish(store)).describe() | {
            "pairs_computed": self.pairs_left,
            "pairs_per_second": rate,
            "projected_memory_bytes": work.budget.peak_bytes,
            "peak_memory_bytes": pool.peak_memory(),
            **self._account(),
        }

    def _account(self) -> dict[str, Any]:
        account = sum(self.pool.everywhere(take_account, self.work.run), Counter[str]())
        splits, whole = account.pop("splits", 0), account.pop("tile microseconds", 1)
        share = account.pop("microseconds", 0) / whole
        if share > 0.5:
            log.warning("Most of the work fell to one CPU core for each GPU. --device cpu may be faster.")
        left = {"share_of_time": share, "pairs": dict(account)} if self.pool.gpu else None
        return {"tiles_split": splits, "left_to_cpu": left}

    def _publish(self, store: MatrixStore | Checkpoints) -> ResultManifest:
        generation, pool, grid = self.generation, self.pool, self.plan.grid
        folder, names = generation.folder, [tables.ROWS]
        pool.call(tables.write_roles, folder / tables.ROWS, self.work.rows)
        if not grid.symmetric:
            pool.call(tables.write_roles, folder / tables.COLUMNS, self.work.columns)
            names.append(tables.COLUMNS)
        neighbours = components = None
        if isinstance(store, Checkpoints):
            neighbours = sum(pool.map(tables.write_neighbours, store.bands, store))
            components = pool.call(tables.count_components, folder, grid.rows) if grid.symmetric else None
            names += [f"{tables.NEIGHBORS}/{name}" for name in (folder / tables.NEIGHBORS).names()]
        manifest = ResultManifest(
            version=ResultManifest.newest_version,
            generation=generation.number,
            folder=generation.name,
            plan=self.plan,
            files={name: (folder / name).size() or 0 for name in names},
            neighbors=neighbours,
            components=components,
        )
        if fault := damage(generation.root, manifest):
            raise InputError(
                f"{folder} is not whole: {fault}. Do all workers see this folder? Run again to finish."
            )
        if not manifest.publish(generation.root) and ResultManifest.latest(generation.root) != manifest:
            raise InputError(f"Another run finished {generation.root} first, with other options.")
        for leftover in (folder / "scratch", *generation.rivals()):
            leftover.remove()
        return manifest
