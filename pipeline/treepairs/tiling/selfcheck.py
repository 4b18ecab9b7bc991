"""A GPU is trusted with a run only after it agrees with the CPU on a small tile of the same records."""

import numpy as np

from treepairs.corpus.records import Records
from treepairs.errors import DeviceError, InputError
from treepairs.kernels.interface import Kernels, Matrix
from treepairs.metric.distance import Distance

TOLERANCE = 2e-5  # each device may be 1e-5 x (1 + the distance) from the truth
_MOST_RECORDS = 24
_MOST_ITEMS = 2**15
_WAY_OUT = "Pass --device cpu."


def check_against_cpu(distance: Distance, row_records: Records, column_records: Records) -> None:
    rows, columns = (
        records.prepare(records.sample_rows(_sample_size(records), seed), distance)
        for seed, records in enumerate([row_records, column_records])
    )
    cpu = distance.on("cpu")
    for others in (rows,) if row_records is column_records and len(row_records) == 1 else (rows, columns):
        expected = cpu.kernels.to_numpy(cpu.tile(rows, others))
        try:
            found = distance.kernels.to_numpy(distance.tile(rows, others))
            reduced = _reductions(distance.kernels, expected)
        except InputError:
            raise DeviceError(f"The GPU gave a distance that is not finite. {_WAY_OUT}") from None
        except Exception as error:
            raise DeviceError(f"The GPU kernels failed: {error}\n{_WAY_OUT}") from error
        if (wrong := ~np.isclose(found, expected, TOLERANCE, TOLERANCE)).any():
            row, column = np.argwhere(wrong)[0]
            raise DeviceError(
                f"Between {rows.name(row)} and {others.name(column)}, the GPU finds {found[row, column]:.7g} "
                f"and the CPU {expected[row, column]:.7g}. {_WAY_OUT}"
            )
        if reduced != _reductions(cpu.kernels, expected):
            raise DeviceError(
                f"The GPU picks other neighbours than the CPU from the same distances. {_WAY_OUT}"
            )


def _sample_size(records: Records) -> int:
    return int(np.clip(_MOST_ITEMS / records.items_per_row, 2, _MOST_RECORDS))


def _reductions(kernels: Kernels, matrix: Matrix) -> list[object]:
    table = kernels.from_numpy(matrix)
    rows, columns, _ = kernels.within_radius(table, float(np.median(matrix)))
    found: list[object] = [sorted(zip(rows.tolist(), columns.tolist(), strict=True))]
    for by_column in (False, True):
        heaps = kernels.empty_heaps(matrix.shape[by_column], 3)
        kernels.keep_nearest(table, heaps, 0, by_column=by_column, skip_diagonal=by_column)
        found.append(np.sort(kernels.keys_in(heaps)).tolist())
    return found
