"""Scores, outliers and explanations, for a person at a terminal."""

from collections.abc import Iterator
from typing import Any

from treepairs.analysis.outline import beside_neighbours, brief, outline, with_rest_joined
from treepairs.cli.layout import branches, print_table, quoted, short
from treepairs.runtime.units import duration, plural, size

Summary = dict[str, Any]

_SCORE_NAMES = {
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "roc_auc": "ROC AUC",
    "pr_auc": "precision-recall AUC",
    "adjusted_rand": "adjusted Rand",
    "nmi": "NMI",
}
_WIDTH = 40  # of a value


def evaluate(summary: Summary) -> None:
    scores, splits = summary["scores"], summary["splits"]
    names = [name for name in _SCORE_NAMES if name in next(iter(scores.values()))]
    rows = [
        [
            method,
            *(f"{100 * own[name]['mean']:.1f} ± {100 * own[name]['spread']:.1f}" for name in names),
            _chosen(own["chosen"]),
        ]
        for method, own in scores.items()
    ]
    rows.append(
        [
            "by chance",
            *(
                f"{100 * summary['chance'][name]:.1f}      " if name in summary["chance"] else ""
                for name in names
            ),
            "",
        ]
    )
    print_table(
        [["method", *(f"{_SCORE_NAMES[name]}, %" for name in names), "chosen on validation"], *rows], "<>><"
    )
    counts = "{train:,} train, {validation:,} validation and {test:,} test".format(**splits[0])
    which = "Its own split" if summary["own_split"] else plural(len(splits), "random split")
    records, took = plural(summary["records"], "record"), duration(summary["seconds"])
    over = "the splits" if splits[1:] else "resamples of the test records"
    print(f"\n{short(summary['corpus'])}: {records}, {_distance(summary)}, in {took}.")
    print(f"{which}: {counts}. ± is the standard deviation over {over}.")
    if summary["normal"] is not None:
        print(f"{quoted(summary['normal'])} is normal, and all other labels are anomalies.")


def _distance(summary: Summary) -> str:
    if summary["learn"]:
        return f"learned by {summary['learn']} for each split"
    if summary["draws"]:
        around = f" around {short(summary['model'])}" if summary["model"] else ""
        return f"under the best of {plural(summary['draws'], 'draw')} of the weights{around}"
    return f"under {short(summary['model'])}" if summary["model"] else "with no learning"


def _chosen(settings: list[Summary]) -> str:
    return "; ".join(
        f"{name} {', '.join(map(str, sorted({each[name] for each in settings})))}" for name in settings[0]
    )


def outliers(summary: Summary) -> None:
    if not (found := summary["outliers"]):
        print("No record has a neighbour, so none can be ranked.")
        return
    roles = [name for name in ("id", "label") if name in found[0]]
    rows = [
        [str(each["rank"]), f"{each['score']:.4g}", *(quoted(each[name]) for name in roles)] for each in found
    ]
    print_table([["rank", "score", *roles], *rows], ">>" + "<" * len(roles))
    print(
        f"\nThe score is the distance to neighbour {summary['k']:,}. "
        f"Its median over {plural(summary['records'], 'record')} is {summary['median_score']:.4g}."
    )
    if found[0]["score"] == summary["radius"]:
        print("A score that equals the radius is a lower bound. Fewer neighbours then rank higher.")
    if summary["without_neighbors"]:
        print(f"Not ranked, for want of neighbours: {plural(summary['without_neighbors'], 'record')}.")
    print(f"To see why: treepairs explain {short(summary['result'])} ID")


def explain(summary: Summary) -> None:
    (_of_two if "tree" in summary else _of_one)(summary)


def _of_two(summary: Summary) -> None:
    names = [quoted(each["id"], _WIDTH) for each in summary["records"]]
    print(f"{names[0]} and {names[1]} are {summary['distance']:.5g} apart.")
    if not summary["distance"]:
        return
    lines = list(outline(summary["tree"]))
    rows = [
        [branch + brief(line.name, 2 * _WIDTH), line.percent, *(brief(each, _WIDTH) for each in line.sides)]
        for branch, line in zip(branches([line.level for line in lines]), lines, strict=True)
    ]
    print()
    print_table([["", "share", *names], *rows], "<><<")
    print()
    print_table([["in all", "share", "distance"], *_shares(summary["fields"])], "<>>")


def _shares(fields: list[Summary]) -> Iterator[list[str]]:
    for each in with_rest_joined(fields):
        yield [each["path"], f"{each['share']:.1%}", f"{each['distance']:.4g}"]


def _of_one(summary: Summary) -> None:
    name, nearest = quoted(summary["records"][0]["id"]), summary["neighbors"]
    listed = [f"{quoted(each['id'])} ({each['distance']:.3g})" for each in nearest[:5]] + ["…"] * (
        len(nearest) > 5
    )
    print(
        f"{name} ranks {summary['rank']:,} of {summary['of']:,} as an outlier. "
        f"It is {'over ' * summary['is_beyond_radius']}{summary['score']:.4g} "
        f"from neighbour {summary['k']:,}, where the median record is {summary['median_score']:.4g}."
    )
    if not nearest:
        print("It has no neighbour within the radius. Give a second id, or run pairs with --knn.")
        return
    away = f"{summary['distance']:.4g} away"
    lead = (
        f"Its nearest is {away}" if len(nearest) == 1 else f"Its {len(nearest)} nearest are {away} on average"
    )
    print(f"{lead}: {', '.join(listed)}")
    if summary["fields"]:
        rows = [
            [line.name, line.percent, *(brief(each, _WIDTH) for each in line.sides)]
            for line in beside_neighbours(summary["fields"])
        ]
        print()
        print_table([["field", "share", "its value", "theirs"], *rows], "<><<")


def annotate(summary: Summary) -> None:
    counts = [plural(summary["duplicates"], "near-duplicate")]
    counts += [] if summary["clusters"] is None else [plural(summary["clusters"], "cluster")]
    counts += [] if summary["predicted"] is None else [plural(summary["predicted"], "predicted label")]
    print(f"{short(summary['file'])}: {plural(summary['records'], 'record')}; {', '.join(counts)}.")


def report(summary: Summary) -> None:
    sampled = f"{summary['shown']:,} of " * (summary["shown"] < summary["records"])
    maps = f"It maps {sampled}{plural(summary['records'], 'record')}, and takes {size(summary['bytes'])}."
    print(f"Wrote the report. {maps} Open it in a browser: {short(summary['file'])}")
