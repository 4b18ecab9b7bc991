"""Tables of slopes, which are tensors like any other table."""

import torch

from treepairs.kernels.cuda.tables import Table, empty


def to_tensor(table: Table) -> torch.Tensor:
    return table


def from_tensor(tensor: torch.Tensor) -> Table:
    return empty(*tensor.shape).copy_(tensor)


def cut(slopes: Table, rows: range, columns: range) -> Table:
    return from_tensor(slopes[rows.start : rows.stop, columns.start : columns.stop])


def add_transposed(slopes: Table, other: Table) -> None:
    slopes += other.T


def inner(slopes: Table, table: Table) -> float:
    return float((slopes * table).sum(dtype=torch.float64))
