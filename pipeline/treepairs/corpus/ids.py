"""Every record needs an id of its own, if any has one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treepairs.columns import content, scalars
from treepairs.columns.column import NO_SLOTS, Index
from treepairs.corpus.records import Records
from treepairs.errors import InputError
from treepairs.runtime.pool import Pool

ON_DUPLICATE = ("fail", "first", "last")

_IDS_PER_TASK = 4_000_000
_ADVICE = 'Fix the records, name another field with --id, or pass --id "" to number the rows.'


def duplicates(records: Records, on_duplicate: str, pool: Pool, exempt: Index = NO_SLOTS) -> Index:
    """The rows that must go so that each id is left once, the `exempt` aside."""
    if "id" not in records.roles:
        return NO_SLOTS
    buckets = -(-len(records) // _IDS_PER_TASK)
    found = pool.map(_in_bucket, range(buckets), buckets, records, on_duplicate, exempt)
    return np.sort(np.concatenate(list(found)))


def _in_bucket(bucket: int, buckets: int, records: Records, on_duplicate: str, exempt: Index) -> Index:
    """Equal ids fall in one bucket, so no task needs to hold all ids."""
    ids, parts = [], []
    for table, start in zip(records.role_tables(), records.starts.tolist(), strict=False):
        own = table["id"].combine_chunks()
        if own.null_count:
            row = start + pc.index(own.is_null(), True).as_py()
            path = records.roles["id"].path
            raise InputError(f'{records.name(row)}: the record has no "{path}", though others do.\n{_ADVICE}')
        hashes = content.of_tokens(own) if buckets > 1 else np.zeros(len(own), np.uint64)
        chosen = hashes % buckets == bucket
        chosen[exempt[slice(*np.searchsorted(exempt, [start, start + len(own)]))] - start] = False
        ids.append(own.filter(chosen))
        parts.append(start + np.flatnonzero(chosen))
    step = -1 if on_duplicate == "last" else 1
    rows, codes = np.concatenate(parts)[::step], scalars.distinct(pa.concat_arrays(ids))[1][::step]
    firsts = np.unique(codes, return_index=True)[1]
    repeats = np.delete(np.arange(len(codes)), firsts)
    if len(repeats) and on_duplicate == "fail":
        first, second = (records.name(int(rows[at])) for at in (firsts[codes[repeats[0]]], repeats[0]))
        raise InputError(
            f"{first} and {second} have the same id.\n{_ADVICE}\n"
            "Or keep one of each with --on-duplicate first or last."
        )
    return rows[repeats]
