import unicodedata

import pyarrow as pa
import pytest

from treepairs.text.words import words_in


def words(text):
    return words_in(pa.array([text], pa.large_string()))[1].to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Hello,\r\nWORLD!\tx_1 ", ["hello", "world", "x_1"]),
        ("Straße STRASSE", ["strasse", "strasse"]),
        (unicodedata.normalize("NFD", "café crème"), ["café", "crème"]),
        ("\ufeffone\u00a0two\u3000three\u200bfour", ["one", "two", "three", "four"]),
        ("hy\u00adphen \ufb01n \uff21\uff22", ["hyphen", "fin", "ab"]),
        ("it's it\u2019s", ["it", "s", "it", "s"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("Привет, мир", ["привет", "мир"]),
        ("東京のホテル。", ["東", "京", "の", "ホテル"]),
        ("\u2764\ufe0f ... ", []),
        ("", []),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


def test_each_word_knows_its_text():
    assert words_in(pa.array(["a b", "", "!", "c"], pa.large_string()))[0].tolist() == [0, 0, 3]
