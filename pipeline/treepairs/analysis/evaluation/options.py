"""What a user may ask of `evaluate`, checked before any data is read."""

from treepairs.errors import InputError, require_choice, require_whole
from treepairs.learning.options import Options

METHODS = {"classify": ("knn", "svm", "gp"), "anomaly": ("knn", "gp"), "cluster": ("linkage",)}


def check_options(
    task: str = "classify",
    model: object = None,
    learn: str | None = None,
    bag: str | None = None,
    method: str | None = None,
    repeats: int | None = None,
    seed: int = 0,
    draws: int | None = None,
    normal: object = None,
    min_class_size: int = 1,
    sample: int = 10,
) -> None:
    require_choice("task", task, METHODS)
    if method is not None:
        require_choice("method", method, METHODS[task])
    Options(method=learn or Options.method, bag=bag, seed=seed)
    least = {"repeats": 1, "draws": int(task != "anomaly"), "min-class-size": 1, "sample": 10}
    for (name, bound), value in zip(least.items(), (repeats, draws, min_class_size, sample), strict=True):
        if value is not None:
            require_whole(f"--{name}", value, bound)
    if learn and model is not None:
        raise InputError("Give --model or --learn, not both. --learn makes a new model for each split.")
    if learn and task == "anomaly":
        raise InputError("--task anomaly trains on one class, so its weights come from --draws, not --learn.")
    if draws is not None and task != "anomaly" and learn != "random":
        raise InputError("--draws goes with --task anomaly or --learn random.")
    if normal is not None and task != "anomaly":
        raise InputError("--normal goes with --task anomaly.")
