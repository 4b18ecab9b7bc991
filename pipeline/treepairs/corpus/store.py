"""A published corpus: its records, and the distance that its fields file describes."""

import gzip
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import msgspec

from treepairs.columns.paths import Path, parse
from treepairs.corpus.manifest import FIELDS, PARTITIONS, CorpusManifest
from treepairs.corpus.overrides import read_overrides
from treepairs.corpus.records import Records
from treepairs.errors import InputError
from treepairs.runtime.pool import Pool
from treepairs.runtime.storage import Place, Url
from treepairs.schema import summary as summaries
from treepairs.schema.fieldsfile import Overrides
from treepairs.schema.inference import Inferred, infer
from treepairs.schema.summary import Summary


@dataclass(frozen=True, eq=False)
class Corpus:
    root: Place
    manifest: CorpusManifest

    @classmethod
    def open(cls, url: Url) -> "Corpus":
        root = Place.at(url)
        if manifest := CorpusManifest.latest(root):
            return cls(root, manifest)
        raise InputError(f"{root} is not a corpus. Make one with: treepairs ingest SOURCE --out CORPUS")

    @cached_property
    def records(self) -> Records:
        return Records(self.root, tuple(self.manifest.tables["records"]), self.manifest.roles)

    @property
    def fingerprints(self) -> list[str]:
        return [partition.fingerprint for partition in self.records.partitions]

    @property
    def role_paths(self) -> dict[str, Path]:
        return {name: parse(role.path) for name, role in self.manifest.roles.items()}

    @property
    def is_whole(self) -> bool:
        sizes = (self.root / PARTITIONS).sizes()
        whole = (sizes.get(p.file.removeprefix(f"{PARTITIONS}/")) == p.size for p in self.records.partitions)
        return all(whole) and (self.root / self.manifest.summary).exists()

    @cached_property
    def summary(self) -> Summary:
        place = self.root / self.manifest.summary
        try:
            return summaries.decode(gzip.decompress(place.read()))
        except (OSError, EOFError, msgspec.DecodeError) as error:
            raise InputError(f"Cannot read {place}: {error}\nIngest again with --rebuild.") from None

    def infer(self, pool: Pool, overrides: Overrides | None = None) -> Inferred:
        """The schema under some overrides; by default under the corpus's own fields file."""

        def summarise(as_dicts: Collection[Path]) -> Summary:
            if not as_dicts:
                return self.summary
            merged = Summary()
            for part in pool.map(Records.summary, self.records.each(), frozenset(as_dicts)):
                merged = summaries.merge([merged, part])
            return merged

        return infer(summarise, overrides or read_overrides((self.root / FIELDS).url), self.role_paths)


def write_summary(place: Place, summary: Summary) -> None:
    place.write(gzip.compress(summaries.encode(summary), compresslevel=1))
