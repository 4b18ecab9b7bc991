"""A result is a series of generations. Which one does a run continue, or begin?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from treepairs.errors import InputError
from treepairs.runtime import manifests
from treepairs.runtime.manifests import Manifest
from treepairs.runtime.storage import Place
from treepairs.tiling.grid import Grid

GENERATIONS = "generations"
_PLAN = "plan.json"


class Request(Struct, frozen=True, omit_defaults=True):
    """All that decides a result's values. Tile size, device and workers do not."""

    partitions: list[str]
    against: list[str] | None
    fields: dict[str, dict[str, Any]]
    knn: int | None
    radius: float | None
    lexicons: dict[str, str] = {}  # by path, the digest of a model's, or of a file of word vectors

    @property
    def is_matrix(self) -> bool:
        return self.knn is None and self.radius is None


class Plan(Struct, frozen=True):
    """A request, and how its generation is laid out. Fixed when the generation is begun."""

    request: Request
    rows: int
    columns: int
    cell: int
    band: int

    @property
    def grid(self) -> Grid:
        return Grid(self.rows, self.columns, self.cell, self.request.against is None)

    def describe(self, root: Place) -> dict[str, Any]:
        shape = {"rows": self.rows, "columns": self.columns, "pairs": self.grid.pairs}
        return {"result": root.url, **shape, "knn": self.request.knn, "radius": self.request.radius}


class ResultManifest(Manifest, frozen=True, kw_only=True, tag="treepairs-result"):
    noun = "result"
    newest_version = 1

    folder: str
    plan: Plan
    files: dict[str, int]  # sizes; a matrix's chunks follow from the plan
    neighbors: int | None
    components: int | None


@dataclass(frozen=True)
class Generation:
    """One that is being built. Its folder is named for its request, so runs that differ never mix."""

    root: Place
    number: int
    request: Request

    @property
    def name(self) -> str:
        return f"{GENERATIONS}/{self.number:06}-{xxh3_64_hexdigest(msgspec.json.encode(self.request))}"

    @property
    def folder(self) -> Place:
        return self.root / self.name

    def begun(self) -> Plan | None:
        return _read_plan(self.folder)

    def begin(self, plan: Plan) -> Plan:
        """The plan in force, which is an earlier run's if there was one."""
        (self.folder / _PLAN).create(manifests.encode(plan))
        return self.begun() or plan

    def rivals(self) -> list[Place]:
        """Unfinished generations of this number for other requests."""
        folders = (self.root / GENERATIONS / name for name in (self.root / GENERATIONS).names())
        prefix = (self.root / GENERATIONS / f"{self.number:06}-").url
        return [folder for folder in folders if folder.url.startswith(prefix) and folder != self.folder]

    def refuse_if_changed(self, published: ResultManifest | None) -> None:
        if self.begun():
            return
        earlier = published.plan if published else next(filter(None, map(_read_plan, self.rivals())), None)
        if earlier and (changes := list(_changes(earlier.request, self.request))):
            raise InputError(
                f"{self.root} holds {'a' if published else 'an unfinished'} result that was asked for "
                f"otherwise:{listed(changes)}\nPass --rebuild to build it anew, or give another --out."
            )


def _read_plan(folder: Place) -> Plan | None:
    try:
        return msgspec.json.decode((folder / _PLAN).read(), type=Plan)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise InputError(f"{folder / _PLAN} is damaged: {error}. Delete {folder} and run again.") from None


def _changes(old: Request, new: Request) -> Iterator[str]:
    if old.partitions != new.partitions:
        yield "the corpus has other records"
    if old.against != new.against:
        yield (
            "--against has other records" if old.against and new.against else "--against was added or dropped"
        )
    for option in ("knn", "radius"):
        if (before := getattr(old, option)) != (after := getattr(new, option)):
            yield f"--{option} {was_and_is(before, after)}"
    yield from field_changes(old.fields, new.fields)
    yield from lexicon_changes(old.lexicons, new.lexicons)


def lexicon_changes(old: dict[str, str], new: dict[str, str]) -> list[str]:
    changed = (path for path in old | new if old.get(path) != new.get(path))
    return [f'field "{path}" has another tree or other word vectors' for path in changed]


def field_changes(old: dict[str, dict[str, Any]], new: dict[str, dict[str, Any]]) -> Iterator[str]:
    for path in old | new:
        was, now = old.get(path, {}), new.get(path, {})
        for name in ["kind"] if was.get("kind") != now.get("kind") else was | now:
            if was.get(name) != now.get(name):
                what = "bag distance" if name == "distance" and was["kind"] in ("bag", "map") else name
                yield f'the {what} of field "{path}" {was_and_is(was.get(name), now.get(name))}'


def listed(changes: list[str]) -> str:
    more = [f"and {len(changes) - 6} more"] if len(changes) > 6 else []
    return "".join(f"\n  {change}" for change in changes[:6] + more)


def was_and_is(*values: Any) -> str:
    return "was {}, and is now {}".format(*("not set" if value is None else value for value in values))
