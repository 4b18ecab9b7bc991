import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from treepairs.runtime.storage import Place


@pytest.fixture(params=["local", "memory"])
def folder(request, tmp_path):
    return Place.at(tmp_path if request.param == "local" else f"memory://{uuid.uuid4().hex}")


def test_only_the_first_creates(folder):
    assert [(folder / "a/b").create(data) for data in (b"1", b"2")] == [True, False]
    assert (folder / "a/b").read() == b"1"


def test_one_of_many_at_once_creates(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(Place.at(tmp_path / "a").create, [b"x"] * 8)) == 1


def test_a_failed_write_leaves_the_old_file(folder):
    def fail_midway():
        with (folder / "a").writer() as file:
            file.write(b"half")
            raise ZeroDivisionError

    (folder / "a").write(b"old")
    with pytest.raises(ZeroDivisionError):
        fail_midway()
    assert folder.sizes() == {"a": 3}
