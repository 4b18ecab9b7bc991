"""Seeded random schemas, each as a fields file with records that fit it."""

import random

BAGS = ("chamfer", "hausdorff", "wasserstein", "partial")
WORDS = ("", "a", "ab", "abc", "abcabc", "banana", "bandana", "naïve", "日本語", "🌲🌳")


def random_case(seed, count=9, depth=3, metric=False, largest_bag=4):
    """With `metric`, only settings under which the triangle inequality holds."""
    maker = _Maker(random.Random(seed), metric, largest_bag)
    draw = maker.dict_("", depth)
    records = [draw() for _ in range(count - 1)]
    return [*records, records[0]], maker.fields


def shuffled(value, seed):
    """The same value with its bags and keys in another order. Keys tell ordered bags and vectors apart."""
    mixer = random.Random(seed)

    def shuffle(value, keep_order):
        if isinstance(value, dict):
            keys = mixer.sample(list(value), len(value))
            return {key: shuffle(value[key], key.startswith(("vector", "ordered"))) for key in keys}
        if isinstance(value, list):
            items = [shuffle(item, False) for item in value]
            return items if keep_order else mixer.sample(items, len(items))
        return value

    return shuffle(value, False)


class _Maker:
    """Each method declares a field, and returns a function that draws its values."""

    def __init__(self, source, metric, largest_bag):
        self.random, self.metric, self.largest_bag, self.fields = source, metric, largest_bag, {}

    def field(self, path, kind, depth):
        draw, gaps = getattr(self, kind)(path, depth), self.random.choice([0, 0, 0.3])
        return lambda: None if self.random.random() < gaps else draw()

    def kind(self, depth, named=False):
        kinds = ["number", "number", "category", "category", "string", "text", "time", "mixed"] + [
            "vector"
        ] * named
        nested = ["dict_", "bag", "bag", "map"] + ["ordered"] * named
        return self.random.choice(kinds + nested * 3 * (depth > 0))

    def missing(self):
        return self.random.choice([0.5, 1, 2] if self.metric else [0, 0.2, 0.5, 1, 1, 2])

    def number(self, path, _):
        self.fields[path] = {"kind": "number", "missing": self.missing()}
        repeats = self.random.random() < 0.5
        return lambda: self.random.randint(-2, 2) if repeats else self.random.gauss(100, 3)

    def time(self, path, _):
        self.fields[path] = {"kind": "time"}
        return lambda: f"2024-03-{self.random.randint(10, 12)}T08:00:{self.random.randint(10, 59)}+01:00"

    def vector(self, path, _):
        self.fields[path] = {"kind": "vector", "missing": self.missing(), "center": [0, 1, 2], "scale": 2}
        return lambda: [self.random.choice([0, 1, 2.5, 4] * 5 + [None]) for _ in range(3)]

    def category(self, path, _):
        self.fields[path] = {"kind": "category", "missing": self.missing()}
        return lambda: self.random.choice(["a", "b", "c", 1, "1", 1.0, True])

    def string(self, path, _):
        distance = self.random.choice(["ngram", "edit"] + ["jaro_winkler"] * (not self.metric))
        self.fields[path] = {"kind": "string", "distance": distance, "missing": self.missing()}
        return lambda: self.random.choice(WORDS)

    def text(self, path, _):
        self.fields[path] = {"kind": "text"}
        return lambda: " ".join(self.random.choices(WORDS, k=self.random.randint(0, 5)))

    def mixed(self, path, _):
        self.fields[path] = {"kind": "mixed", "norm": self.random.choice([1, 2])}
        self.fields |= {f"{path}<number>": {"kind": "number"}, f"{path}<string>": {"kind": "category"}}
        return lambda: self.random.choice([1, 2, 3.5, "x", "y"])

    def dict_(self, path, depth):
        self.fields[path or "$"] = {"kind": "dict", "norm": self.random.choice([1, 2])}
        draws = {}
        for number in range(self.random.randint(1, 3)):
            key = (kind := self.kind(depth, named=True)) + str(number)
            below = f"{path}.{key}" if path else key
            draws[key] = self.field(below, kind, depth - 1)
            self.fields[below]["weight"] = self.random.choice([1, 1, 0, 0.3, 4])
        return lambda: {key: draw() for key, draw in draws.items() if self.random.random() < 0.9}

    def bag(self, path, depth, kind="bag", step="[]"):
        # Chamfer is no metric, and partial is none where an item can be at distance 0 from null.
        distance = self.random.choice(["hausdorff", "wasserstein", "partial"] if self.metric else BAGS)
        self.fields[path] = {"kind": kind, "distance": distance}
        if self.random.random() < 0.3:
            self.fields[path] |= {"alpha": 0.7, "beta": 0.25}
        draw = self.field(path + step, self.kind(depth), depth - 1)
        return lambda: [draw() for _ in range(self.random.randint(0, self.largest_bag))]

    def ordered(self, path, depth):
        draw = self.bag(path, depth)
        self.fields[path]["ordered"] = True
        return draw

    def map(self, path, depth):
        draw = self.bag(path, depth, "map", ".*")
        return lambda: {f"k{self.random.randrange(6)}": value for value in draw()}
