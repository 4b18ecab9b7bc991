"""What must hold of a whole corpus before it is published."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treepairs.columns import digests, scalars
from treepairs.corpus.records import Records
from treepairs.errors import InputError
from treepairs.metric.distance import Distance
from treepairs.runtime.pool import Pool
from treepairs.schema.fields import Field

_IDS_PER_TASK = 4_000_000
_ROWS_PER_STEP = 4096
_ADVICE = 'Fix the records, name another field with --id, or pass --id "" to number the rows.'


def check_ids(records: Records, pool: Pool) -> None:
    if "id" in records.roles:
        buckets = -(-len(records) // _IDS_PER_TASK)
        list(pool.map(_check_bucket, range(buckets), buckets, records))


def _check_bucket(bucket: int, buckets: int, records: Records) -> None:
    """Equal ids fall in one bucket, so no task needs to hold all ids."""
    ids, rows = [], []
    for table, start in zip(records.role_tables(), records.starts.tolist(), strict=False):
        own = table["id"].combine_chunks()
        if own.null_count:
            row = start + pc.index(own.is_null(), True).as_py()
            path = records.roles["id"].path
            raise InputError(f'{records.name(row)}: the record has no "{path}", though others do.\n{_ADVICE}')
        hashes = digests.of_texts(scalars.tokens(own)) if buckets > 1 else np.zeros(len(own), np.uint64)
        chosen = np.flatnonzero(hashes % buckets == bucket)
        ids.append(own.take(chosen))
        rows.append(start + chosen)
    _, codes = scalars.distinct(pa.concat_arrays(ids))
    # Codes count up in order of first sight, so the first repeat is where they stop doing so.
    if (repeats := codes != np.arange(len(codes))).any():
        second = repeats.argmax()
        first_name, second_name = map(records.name, np.concatenate(rows)[[codes[second], second]].tolist())
        raise InputError(f"{first_name} and {second_name} have the same id.\n{_ADVICE}")


def check_fit(records: Records, schema: Field, pool: Pool) -> None:
    """Refuse now a value that its field's settings cannot take, rather than in the middle of a run."""
    list(pool.map(_check_partition, records.each(), schema))


def _check_partition(records: Records, schema: Field) -> None:
    distance = Distance(schema)
    for rows in np.array_split(records.rows(), -(-len(records) // _ROWS_PER_STEP)):
        records.prepare(rows, distance)
