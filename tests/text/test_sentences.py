"""With a tiny model of random weights, so that nothing is downloaded."""

import sys

import numpy as np
import pytest

from tests.support import assert_close, needs_triton, reference_matrix, schema_of, tile
from treepairs import InputError, pairwise
from treepairs.metric.distance import Distance

WORDS = ["red", "green", "wine", "tea"]
RECORDS = [{"name": name} for name in ("red wine", None, "green tea red", "", "tea", "red wine")]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("sentence_transformers")
    transformers.set_seed(0)
    folder, tokens = tmp_path_factory.mktemp("model"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)
    transformers.BertTokenizer({token: at for at, token in enumerate(tokens)}).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_triton)])
def test_strings_by_their_embeddings(model, device):
    fields = {"name": {"distance": "embedding", "vectors": model, "missing": 0.7}}
    distance = Distance(schema_of(RECORDS, fields), device)
    whole = tile(distance, RECORDS)
    assert_close(whole, reference_matrix(RECORDS, fields))
    assert whole[0, -1] == 0 < whole[0, 2]
    np.testing.assert_array_equal(tile(distance, RECORDS[2:], RECORDS[:3]), whole[2:, :3])


def test_words_by_their_embeddings(model):
    records = [{"name": word} for word in WORDS]
    moved, embedded = (
        pairwise(records, fields={"name": {"distance": name, "vectors": model}})
        for name in ("wmd", "embedding")
    )
    assert embedded[0, 1] > 0.01
    assert_close(moved, embedded)


def test_a_folder_that_is_no_model(model, tmp_path):
    with pytest.raises(InputError, match="as a sentence-transformers model"):
        pairwise(RECORDS, fields={"name": {"distance": "embedding", "vectors": str(tmp_path)}})


def test_without_the_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r'pip install "\.\[embeddings\]"'):
        pairwise(RECORDS, fields={"name": {"distance": "embedding", "vectors": "some-model"}})
