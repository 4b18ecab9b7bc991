"""A column in, Python values out, to show a few records to a person."""

from typing import Any

from treepairs.columns.column import GRAPH_KEY, Column
from treepairs.columns.paths import Mark


def rebuilt(column: Column) -> list[Any]:
    """Keys that held null are absent. An entry of a map is an object of one key."""
    values: list[Any] = [None] * column.size
    for json_type, (slots, scalars) in column.scalars.items():
        for slot, value in zip(slots, scalars.to_pylist(), strict=True):
            values[slot] = int(value) if json_type == "bigint" else value
    if Mark.POSITION in column.fields:
        return rebuilt(column.fields[Mark.ITEM])
    if Mark.KEY in column.fields:
        entries = zip(rebuilt(column.fields[Mark.KEY]), rebuilt(column.child(Mark.ANY)), strict=True)
        return [None if key is None else {key: value} for key, value in entries]
    for slot in column.objects:
        values[slot] = {}
    for key, child in column.fields.items():
        for slot, value in enumerate(rebuilt(child)):
            if value is not None and values[slot] is not None and key != GRAPH_KEY:
                values[slot][key] = value
    if column.entries:
        for slot, entry in zip(column.entries.owners(), rebuilt(column.entries.items), strict=True):
            values[slot].update(entry)
    if column.arrays:
        for slot in column.arrays.slots:
            values[slot] = []
        for slot, item in zip(column.arrays.owners(), rebuilt(column.arrays.items), strict=True):
            values[slot].append(item)
    return values
