"""Reading the fields that a user gives, as a file or as its content."""

from collections.abc import Mapping
from typing import Any

from treepairs.errors import InputError
from treepairs.runtime.storage import Place, Url
from treepairs.schema.fieldsfile import Overrides, parse_yaml

FieldsArgument = Url | Mapping[str, Any] | None


def read_overrides(fields: FieldsArgument) -> Overrides:
    if fields is None or isinstance(fields, Mapping):
        return Overrides(fields or {})
    place = Place.at(fields)
    try:
        return Overrides(parse_yaml(place.read(), str(place)) or {}, str(place))
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"There is no fields file at {place}.") from None
