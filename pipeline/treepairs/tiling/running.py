"""One run on a generation: size what it lacks, then estimate that, or compute and publish it."""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

from treepairs.corpus.checks import check_fit
from treepairs.corpus.records import Records
from treepairs.errors import InputError
from treepairs.model import lexicons
from treepairs.runtime import units
from treepairs.runtime.pool import Pool
from treepairs.runtime.progress import log, progress
from treepairs.tiling import sizing, tables
from treepairs.tiling.blocks import forget_blocks
from treepairs.tiling.checkpoints import Checkpoints
from treepairs.tiling.edges import Selection
from treepairs.tiling.generations import Generation, Plan, ResultManifest
from treepairs.tiling.grid import Grid
from treepairs.tiling.matrix import MatrixStore
from treepairs.tiling.planning import Outlook
from treepairs.tiling.probe import probe
from treepairs.tiling.result import Stored, damage
from treepairs.tiling.tiles import Work, take_account

_PATIENCE, _DRY_RUN_PATIENCE = 0.05, 1.0  # seconds for a timed tile


class Run:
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

    def complete(self, unchecked: list[Records]) -> dict[str, Any]:
        """`unchecked` records may hold values that the fields cannot take."""
        if self.refusal:
            raise InputError(self.refusal)
        pool, grid, store = self.pool, self.plan.grid, self.store()
        pool.start()
        self.work = replace(self.work, schema=lexicons.stored(self.work.schema, self.generation.folder, pool))
        for records in [] if self.done.any() else unchecked:
            check_fit(records, self.work.schema, pool)
        if self.generation.begin(self.plan) != self.plan:
            raise InputError(f"Another run has just begun {self.generation.root}. Let it finish.")
        lexicons.warn_of_empty(
            empty := lexicons.empty_in_corpus(self.work.rows, None, self.work.schema, pool)
        )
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
            **pool.costs(),
            "empty_texts": dict(empty),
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
