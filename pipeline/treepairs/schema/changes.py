"""Saying how the settings that something was made with differ from those that are now asked for."""

from collections.abc import Iterator
from typing import Any


def lexicon_changes(old: dict[str, str], new: dict[str, str]) -> list[str]:
    changed = (path for path in old | new if old.get(path) != new.get(path))
    return [f'field "{path}" has another tree or other word vectors' for path in changed]


def field_changes(old: dict[str, dict[str, Any]], new: dict[str, dict[str, Any]]) -> Iterator[str]:
    """A field that is ignored is as good as none. An append lists new fields so."""
    for path in old | new:
        was, now = old.get(path, {}), new.get(path, {})
        if {was.get("kind"), now.get("kind")} <= {None, "ignore"}:
            continue
        for name in ["kind"] if was.get("kind") != now.get("kind") else was | now:
            if was.get(name) != now.get(name):
                what = "bag distance" if name == "distance" and was["kind"] in ("bag", "map") else name
                yield f'the {what} of field "{path}" {was_and_is(was.get(name), now.get(name))}'


def listed(changes: list[str]) -> str:
    more = [f"and {len(changes) - 6} more"] if len(changes) > 6 else []
    return "".join(f"\n  {change}" for change in changes[:6] + more)


def was_and_is(*values: Any) -> str:
    return "was {}, and is now {}".format(*("not set" if value is None else value for value in values))
