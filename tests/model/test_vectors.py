import gzip
import io
import lzma

import numpy as np
import pytest

from treepairs import InputError
from treepairs.model.vectors import vectors_of

ENTRIES = [("Tea", [9, 9]), ("Paris", [1, 2]), ("tea", [3, 0.5]), ("PARIS", [7, 7]), ("café", [-1, 10])]
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in ENTRIES)


def binary(end):
    return b"5 2\n" + b"".join(
        f"{word} ".encode() + np.float32(vector).tobytes() + end for word, vector in ENTRIES
    )


def npz(**arrays):
    np.savez(sink := io.BytesIO(), **arrays)
    return sink.getvalue()


FILES = {
    "glove.txt": GLOVE.encode(),
    "phrases.txt": (GLOVE + "wine list 1 1\n").encode(),
    "windows.TXT": ("\ufeff" + GLOVE + "\n").replace("\n", " \r\n").encode(),
    "tabs.txt": GLOVE.replace(" ", "\t").encode(),
    "word2vec.vec": f"5 2\n{GLOVE}".encode(),
    "glove.txt.gz": gzip.compress(GLOVE.encode()),
    "glove.txt.xz": lzma.compress(GLOVE.encode()),
    "word2vec.bin": binary(b"\n"),
    "packed.bin.gz": gzip.compress(binary(b"")),
    "arrays.npz": npz(words=[word for word, _ in ENTRIES], vectors=[vector for _, vector in ENTRIES]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    known, vectors = vectors_of(["café", "wine", "tea", "paris", "CAFÉ"], str(tmp_path / name))
    assert (known.tolist(), vectors.tolist()) == ([0, 2, 3, 4], [[-1, 10], [3, 0.5], [1, 2], [-1, 10]])


BAD = [
    ("absent.txt", None, "There is no file of word vectors"),
    ("short.txt", b"a 1 2\ntea 1\n", "line 2 has 1 number"),
    ("long.txt", b"a 1 2\ntea 1 2 3\n", "line 2 has 3 numbers"),
    ("words.txt", b"tea one two\n", "Cannot read"),
    ("nan.txt", b"tea nan 1\n", 'the vector of "tea" is not finite'),
    ("other.txt", b"wine 1 2\n", 'none of the words, such as "tea"'),
    ("cut.bin", binary(b"\n")[:-4], "cut short"),
    ("text.npz", GLOVE.encode(), "Cannot read"),
    ("unnamed.npz", npz(vectors=[[1]]), "words"),
    ("uneven.npz", npz(words=["tea"], vectors=[[1], [2]]), "a row for each"),
    ("pickled.npz", npz(words=np.array(["tea"], object), vectors=[[1]]), "of dtype str"),
    ("broken.txt.gz", gzip.compress(GLOVE.encode())[:10] + b"\xff" * 30, "Cannot read"),
    ("text.bin", b"1 2\ntea 0.125 -0.75\n", "its numbers are text"),
    ("fasttext.bin", b"\xba\x16O/\x0c", "of fastText give the .vec"),
    ("vectors.csv", b"tea,1,2\n", "Cannot tell a format"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD, ids=[case[0] for case in BAD])
def test_a_bad_file_is_named(tmp_path, name, content, cause):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as refusal:
        vectors_of(["tea"], str(tmp_path / name))
    assert name in str(refusal.value)
