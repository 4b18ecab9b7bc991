"""Write a spaCy model's word vectors, at unit length, as an .npz for `vectors:`. It needs spaCy.

python benchmarks/spacy_vectors.py .../en_core_web_lg-3.8.0/vocab vectors.npz
"""

import sys

import numpy as np
from spacy.vocab import Vocab

if __name__ == "__main__":
    vocab = Vocab().from_disk(sys.argv[1])
    named = ((vocab.strings[key], row) for key, row in vocab.vectors.key2row.items())
    rows = {word: row for word, row in named if word.isalnum() and len(word) <= 32}
    vectors = vocab.vectors.data[list(rows.values())]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    np.savez(sys.argv[2], words=list(rows), vectors=vectors / np.where(lengths > 0, lengths, 1))
