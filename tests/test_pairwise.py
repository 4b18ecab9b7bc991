import json
from pathlib import Path

import numpy as np
import pytest

import treepairs

CASES = Path(__file__).parents[2] / "shared/conformance/cases.json"


def test_item_order_does_not_count():
    records = [{"tags": ["a", "b"]}, {"tags": ["b", "a"]}, {"tags": ["a", "c"]}]
    assert treepairs.pairwise(records, bag="partial").tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


@pytest.mark.skipif(not CASES.exists(), reason="needs the conformance cases")
def test_conformance():
    for case in json.loads(CASES.read_text()):
        found = treepairs.pairwise(case["records"], fields=case["fields"])
        np.testing.assert_allclose(found, case["expected"], rtol=1e-5, atol=1e-5, err_msg=case["name"])
