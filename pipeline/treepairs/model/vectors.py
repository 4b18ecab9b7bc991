"""The vectors of some words, from a word2vec or GloVe file, an .npz, or a sentence-transformers model."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import fsspec
import numpy as np

from treepairs.columns.column import Index
from treepairs.errors import InputError
from treepairs.runtime.storage import Place
from treepairs.runtime.units import plural
from treepairs.text.placing import Vectors
from treepairs.text.sentences import unit_vectors
from treepairs.text.words import folded

Entries = Iterator[tuple[str, Callable[[], Any]]]  # a vector is parsed only if its word is wanted

_NUMBER = re.compile(r" *-?\d")


def vectors_of(words: list[str], source: str) -> tuple[Index, Vectors]:
    """Which of the words have a vector, and those. One that is not listed takes the first in another case."""
    read = _READERS.get(source.removesuffix(".gz").removesuffix(".bz2").rpartition(".")[2].lower())
    place, wanted = Place.at(source), set(words)
    if read is None:
        if place.fs.isfile(place.path):
            raise InputError(
                f"Cannot tell a format from the name {place}. End it in .{', .'.join(_READERS)}."
            )
        return np.arange(len(words)), unit_vectors(source, words)
    exact: dict[str, Any] = {}
    recased: dict[str, Any] = {}
    try:
        with fsspec.open(place.url, compression="infer") as file:
            for word, vector in read(file):
                if word in wanted and word not in exact:
                    exact[word] = vector()
                elif (plain := folded(word)) in wanted and plain not in exact and plain not in recased:
                    recased[plain] = vector()
        found = recased | exact
        known = np.flatnonzero([word in found for word in words])
        vectors = np.array([found[words[at]] for at in known], np.float32)
    except FileNotFoundError:
        raise InputError(f"There is no file of word vectors at {place}.") from None
    except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {place} as word vectors: {str(error).strip(chr(39))}") from None
    if not len(known):
        raise InputError(f'{place} has a vector for none of the words, such as "{words[0]}".')
    for at, _ in np.argwhere(~(np.abs(vectors) < 1e15)):
        raise InputError(f'{place}: the vector of "{words[known[at]]}" is not finite, or is beyond 1e15.')
    return known, vectors


def _npz(file: IO[bytes]) -> Entries:
    with np.lib.npyio.NpzFile(file) as arrays:
        words, vectors = arrays["words"].astype(str), arrays["vectors"]
    if vectors.ndim != 2 or words.shape != vectors.shape[:1] or not vectors.size:
        raise ValueError('"vectors" must have a row for each of the "words".')
    for word, vector in zip(words.tolist(), vectors, strict=True):
        yield word, vector.copy


def _text(file: IO[bytes]) -> Entries:
    """A word and its numbers on each line. word2vec's first line has the sizes, and GloVe has none."""
    width = 0
    for number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig", "replace"), 1):
        if not width and (parts := line.split()):
            if len(parts) == 2 and parts[0].isdigit() and parts[1].isdigit():
                width = int(parts[1])
                continue
            width = len(parts) - 1
        word, _, rest = line.rstrip().replace("\t", " ").partition(" ")
        if word and (rest.count(" ") < width or _NUMBER.match(rest)):  # GloVe also lists a few phrases
            yield word, partial(_numbers, rest, width, number)


def _numbers(text: str, width: int, line: int) -> Vectors:
    if len(parts := text.split()) != width or not width:
        raise ValueError(f"line {line} has {plural(len(parts), 'number')}, where the first has {width}.")
    return np.array(parts, np.float32)


def _binary(file: IO[bytes]) -> Entries:
    count, width = map(int, file.readline(64).split())
    for _ in range(count):
        word = b"".join(iter(lambda: file.read(1) or b" ", b" "))
        if len(data := file.read(4 * width)) < 4 * width:
            raise EOFError("it is cut short, or is not in word2vec's binary format.")
        yield word.lstrip(b"\n").decode(errors="replace"), partial(np.frombuffer, data, "<f4")


_READERS: dict[str, Callable[[IO[bytes]], Entries]] = {
    "npz": _npz,
    "txt": _text,
    "vec": _text,
    "bin": _binary,
}
