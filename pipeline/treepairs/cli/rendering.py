"""Summaries of corpora, models and results, for a person at a terminal."""

from typing import Any

from treepairs.cli.layout import branches, print_table, quoted, short
from treepairs.runtime.units import duration, plural, quantity, size

Summary = dict[str, Any]


def ingest(summary: Summary) -> None:
    counts = f"{plural(summary['records'], 'record')} with {plural(summary['fields'], 'field')} to compare"
    changes = [f"{summary[name]:,} {name}" for name in ("added", "updated", "deleted") if summary.get(name)]
    changed = f" ({', '.join(changes)})" if changes else ""
    print(f"{short(summary['corpus'])}: {counts}{changed}, in {duration(summary['seconds'])}.")


def learn(summary: Summary) -> None:
    fields = [field for field in summary["fields"] if field["kind"] != "ignore"]
    rows = [
        [
            branch + field["path"],
            ", ".join(filter(None, [field["kind"], field.get("distance")])),
            *(f"{field[name]:.3g}" if name in field else "" for name in ("weight", "missing", "beta")),
            _share(field),
        ]
        for branch, field in zip(branches([field["level"] for field in fields]), fields, strict=True)
    ]
    print_table([["field", "kind", "weight", "missing", "beta", "share"], *rows], "<<>>>>")
    took = f", in {duration(summary['seconds'])}" if "seconds" in summary else ""
    print(
        f"\n{short(summary['model'])}: {summary['method']} on {plural(summary['records'], 'record')}{took}."
    )
    if summary["edited"]:
        print("Its fields.yaml has been edited since, so its shares and accuracy are not known.")
        return
    for path, text in summary.get("texts", {}).items():
        print(f'"{path}" has {plural(text["words"], "word")}{_tree(text)}.')
    if (scores := summary["validation"]) and scores["records"]:
        print(
            f"Cross-validated kNN accuracy on {plural(scores['records'], 'record')}: "
            f"{scores['accuracy_before']:.1%} before learning, {scores['accuracy']:.1%} after.\n"
            "That is a mean over k up to 15, on the folds that also chose the settings."
        )
    if summary["validation"] and not summary["learned"]:
        print("Learning did not clearly help, so the model keeps the corpus's weights.")


def _tree(text: Summary) -> str:
    if text["learned"]:
        return f", on a tree learned in {plural(text['steps'], 'step')}"
    return ", and keeps TF-IDF, as no tree clearly helped" if text["validation"] else ""


def pairs(summary: Summary) -> None:
    if summary.get("dry_run"):
        workers = f"{plural(summary['workers'], 'worker')} ({summary['device']})"
        rate = f"{quantity(summary['estimated_pairs_per_second'])} pairs/s on {workers}"
        print(f"pairs   {summary['pairs_left']:,} to compute, of {summary['pairs']:,}")
        print(f"time    about {duration(summary['estimated_seconds'])}, at {rate}")
        print(f"memory  up to {size(summary['projected_memory_bytes'])} per worker")
        print(f"output  about {size(summary['estimated_output_bytes'])}")
        return
    count = summary["pairs_computed"]
    computed = f"Computed {quantity(count)} pair{'s' * (count != 1)} in {duration(summary['seconds'])}."
    print(_result(summary), computed if summary["pairs_computed"] else "Nothing was left to compute.")
    if left := summary.get("left_to_cpu"):
        parts = ", ".join(f"{quantity(count)} pairs for {what}" for what, count in left["pairs"].items())
        print(
            f"Left to the CPU: {parts}, in {left['share_of_time']:.0%} of the time."
            if parts
            else "All ran on the GPU."
        )


def export(summary: Summary) -> None:
    state = next((f"{name} {summary[name]}" for name in ("version", "snapshot") if name in summary), None)
    print(f"{short(summary['file'])}: {state or size(summary['bytes'])}.")


def clean(summary: Summary) -> None:
    what = f"{plural(summary['generations'], 'generation')} and {plural(summary['files'], 'file')}"
    verb = "would remove" if summary["dry_run"] else "removed"
    print(f"{short(summary['path'])}: {verb} {what}, {size(summary['bytes'])}.")


def inspect(summary: Summary) -> None:
    {"corpus": _corpus, "model": learn, "result": _distances}[summary["type"]](summary)


def _result(summary: Summary) -> str:
    name, rows = short(summary["result"]), summary["rows"]
    noun = "distinct record" if summary["distinct"] else "record"
    if summary["neighbors"] is None:
        return f"{name}: a {rows:,} x {summary['columns']:,} matrix{f' of {noun}s' * summary['distinct']}."
    rule = f"the {summary['knn']:,} nearest" if summary["knn"] else f"all within {summary['radius']:g}"
    rule += f" with the same {summary['within']}" if summary["within"] else ""
    graph = f" The graph has {plural(summary['components'], 'component')}." if summary["components"] else ""
    return f"{name}: {plural(summary['neighbors'], 'neighbour')} of {plural(rows, noun)}, {rule}.{graph}"


def _distances(summary: Summary) -> None:
    print(_result(summary))
    if summary["quantiles"]:
        print(f"Quantiles of {plural(summary['sampled'], 'sampled distance')}:\n")
        rows = [
            [
                f"{row['quantile']:.0%}",
                f"{row['distance']:.5g}",
                f"{quoted(row['id'])} and {quoted(row['neighbor_id'])}",
            ]
            for row in summary["quantiles"]
        ]
        print_table([["quantile", "distance", "for example"], *rows], ">><")


def _corpus(summary: Summary) -> None:
    stored = f"{plural(summary['partitions'], 'partition')}, {size(summary['bytes'])}"
    aside = f" {summary['quarantined']:,} more were set aside." if summary["quarantined"] else ""
    print(f"{short(summary['path'])}: {plural(summary['records'], 'record')} in {stored}.{aside}\n")
    fields = summary["fields"]
    rows = [
        [
            branch + field["path"],
            _kind(field),
            f"{field['count']:,}" if field["count"] else "",
            _share(field),
            _values(field),
        ]
        for branch, field in zip(branches([field["level"] for field in fields]), fields, strict=True)
    ]
    print_table([["field", "kind", "count", "share", "values"], *rows], "<<>><")


def _kind(field: Summary) -> str:
    details = [field.get("distance"), field.get("ordered") and "ordered", field.get("spelling")]
    details.append(field.get("depth") and f"depth {field['depth']}")
    details.append(field.get("weight", 1) != 1 and f"weight {field['weight']:g}")
    return ", ".join([field["kind"], *filter(None, details)])


def _share(field: Summary) -> str:
    return f"{field['share']:.1%}" if field["kind"] != "ignore" and field["share"] is not None else ""


def _values(field: Summary) -> str:
    parts = [field["note"]]
    if sizes := field.get("sizes"):
        parts.append(f"{sizes['min']:,} to {sizes['max']:,} items, {sizes['mean']:,.1f} on average")
    elif field["kind"] == "number":
        parts.append(f"center {field['center']:.4g}, scale {field['scale']:.4g}")
    elif field["kind"] == "vector":
        parts.append(plural(len(field["center"]), "component"))
    elif field["kind"] != "ignore" and field.get("examples"):
        parts.append(f"{field['distinct']:,} distinct, as {quoted(field['examples'][0], 32)}")
    return "; ".join(filter(None, parts))
