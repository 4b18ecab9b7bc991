"""The settings of fields that have no children: those given, checked and completed from the values."""

from collections.abc import Callable
from functools import partial
from typing import Any

from treepairs.columns import spellings
from treepairs.columns.paths import Mark, Path, spell
from treepairs.errors import InputError
from treepairs.schema import rules
from treepairs.schema.fields import TEXT_DISTANCES, TSW_TREES
from treepairs.schema.fieldsfile import Overrides, Settings, override_line
from treepairs.schema.statistics import Moments
from treepairs.schema.summary import Summary


def ambiguity(path: Path, summary: Summary) -> InputError:
    are_dates = bool(rules.spellings_of(summary, spellings.OF_DATES))
    kind, among = ("time", spellings.OF_DATES) if are_dates else ("number", spellings.OF_NUMBERS)
    meanings = ("the day first", "the month first") if are_dates else ("a decimal point", "a decimal comma")
    example = max((value.text for value in summary.strings.sample.seen), key=len)
    lines = (
        f"\n  {override_line(path, kind, spelling=s)}  # {meaning}"
        for s, meaning in zip(among, meanings, strict=True)
    )
    return InputError(
        f'"{spell(path)}" holds {example!r} and others, which {rules.AMBIGUOUS}. Give --fields one of:'
        f"{''.join(lines)}\n  {override_line(path, 'category')}"
    )


def as_a_category(two: Moments) -> Settings:
    """For a number whose two values are then 1 from each other, and from a missing one."""
    return {"center": two.low / 2 + two.high / 2, "scale": "range", "missing": 0.75**0.5}


def _scaling(
    overrides: Overrides, path: Path, moments: Moments, center: Any, scale: Any
) -> tuple[float, float]:
    if isinstance(center, list) or isinstance(scale, list):
        raise overrides.error(path, "has a list for its center or scale, which only a vector can have.")
    statistics = {
        "mean": moments.mean,
        "min": moments.low,
        "std": moments.std or 1.0,
        "range": moments.high - moments.low or 1.0,
    }
    return statistics.get(center, center), statistics.get(scale, scale)


def number(overrides: Overrides, path: Path, summary: Summary, settings: Settings) -> Settings:
    spelling = settings.get("spelling")
    moments = Moments.merged([summary.numbers.moments(None), summary.strings.moments(spelling)])
    center, scale = _scaling(
        overrides, path, moments, settings.get("center", "mean"), settings.get("scale", "std")
    )
    return {"center": center, "scale": scale}


def _spelled(
    overrides: Overrides, path: Path, summary: Summary, settings: Settings, among: tuple[str, ...]
) -> Settings:
    """A number or a time, with the one spelling that reads all its text if the usual one does not."""
    if (spelling := settings.get("spelling")) not in (None, *among):
        raise overrides.error(path, f"has spelling: {spelling}, and can have {' or '.join(among)}.")
    strings = summary.strings
    if spelling is None and strings.moments(None).count < strings.sample.count - strings.blanks:
        if len(found := rules.spellings_of(summary, among)) > 1:
            raise ambiguity(path, summary)
        spelling = next(iter(found), None)
    return {"spelling": spelling} | number(overrides, path, summary, settings | {"spelling": spelling})


def _vector(overrides: Overrides, path: Path, summary: Summary, settings: Settings) -> Settings:
    given = [settings.get("center", "mean"), settings.get("scale", "std")]
    lengths = {len(value) for value in given if isinstance(value, list)}
    if len(lengths) > 1 or 0 in lengths:
        raise overrides.error(path, "needs one center and one scale for each component.")
    sizes = {size: count for size, count in summary.arrays.counts.items() if size}
    length = lengths.pop() if lengths else max(sizes, key=sizes.__getitem__, default=1)
    components = summary.components if len(summary.components) == length else [Moments()] * length
    centers, scales = (value if isinstance(value, list) else [value] * length for value in given)
    pairs = [_scaling(overrides, path, *each) for each in zip(components, centers, scales, strict=True)]
    return dict(zip(("center", "scale"), zip(*pairs, strict=True), strict=True))


def _string(overrides: Overrides, path: Path, summary: Summary, settings: Settings) -> Settings:
    _check_vectors(overrides, path, settings, ("embedding",), "the name of a sentence-transformers model")
    return {}


def _text(overrides: Overrides, path: Path, summary: Summary, settings: Settings) -> Settings:
    if summary.items and rules.are_prose(summary.items.strings.sample):
        raise overrides.error(
            path,
            f'holds lists of prose, not of tokens. Give its settings to "{spell((*path, Mark.ITEM))}".',
        )
    users = tuple(name for name, traits in TEXT_DISTANCES.items() if traits.by_vectors)
    _check_vectors(overrides, path, settings, users, "a file of word vectors, or the name of a model")
    if settings.get("distance") == "tsw":
        return {"trees": settings.get("trees", TSW_TREES)}
    if "trees" in settings:
        raise overrides.error(path, "has trees, which go with distance: tsw.")
    return {}


def _check_vectors(
    overrides: Overrides, path: Path, settings: Settings, users: tuple[str, ...], what: str
) -> None:
    if (distance := settings.get("distance")) in users and "vectors" not in settings:
        raise overrides.error(path, f"has distance: {distance}, which needs vectors: {what}.")
    if "vectors" in settings and distance not in users:
        raise overrides.error(path, f"has vectors, which go with distance: {' or '.join(users)}.")


BY_KIND: dict[str, Callable[[Overrides, Path, Summary, Settings], Settings]] = {
    "number": partial(_spelled, among=spellings.OF_NUMBERS),
    "time": partial(_spelled, among=spellings.OF_DATES),
    "vector": _vector,
    "string": _string,
    "text": _text,
}
