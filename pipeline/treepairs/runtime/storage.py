"""A place on any fsspec store. Writes appear whole or not at all, and need no rename from the store."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import fsspec

from treepairs.errors import InputError

Url = str | os.PathLike[str]

_UNFINISHED = ".unfinished"


@dataclass(frozen=True)
class Place:
    url: str  # absolute, so that it means the same on every worker

    @classmethod
    def at(cls, url: Url) -> "Place":
        if "::" in os.fspath(url) and "://" not in os.fspath(url):
            raise InputError(f'Cannot open {url}: "::" joins URLs, and cannot be part of a name.')
        try:
            fs, path = fsspec.url_to_fs(os.fspath(url))
        except (ValueError, ImportError) as error:
            raise InputError(f"Cannot open {url}: {error}") from None
        return cls(path if "file" in fs.protocol else os.fspath(url).rstrip("/"))

    def __truediv__(self, name: str) -> "Place":
        return Place(f"{self.url}/{name}")

    def __str__(self) -> str:
        here = os.getcwd() + os.sep
        return self.url.removeprefix(here)

    def __reduce__(self) -> tuple[Any, ...]:
        return Place, (self.url,)

    @cached_property
    def _located(self) -> tuple[Any, str]:
        return fsspec.url_to_fs(self.url)

    @property
    def fs(self) -> Any:
        return self._located[0]

    @property
    def path(self) -> str:
        return self._located[1]

    @property
    def is_local(self) -> bool:
        return "file" in self.fs.protocol

    def exists(self) -> bool:
        self.fs.invalidate_cache(self.path)
        return bool(self.fs.exists(self.path))

    def names(self) -> list[str]:
        """Of what lies directly in this folder."""
        self.fs.invalidate_cache(self.path)
        with suppress(FileNotFoundError, NotADirectoryError):
            found = (path.rstrip("/").rpartition("/")[2] for path in self.fs.ls(self.path, detail=False))
            return sorted(name for name in found if not name.endswith(_UNFINISHED))
        return []

    def size(self) -> int | None:
        """None if there is no such file."""
        self.fs.invalidate_cache(self.path)
        with suppress(FileNotFoundError):
            return self.fs.size(self.path)
        return None

    def sizes(self) -> dict[str, int]:
        """Of every file below this folder, by its path from here."""
        self.fs.invalidate_cache(self.path)
        found = self.fs.find(self.path, detail=True)
        return {path[len(self.path) + 1 :]: info["size"] for path, info in found.items()}

    def free_bytes(self) -> float:
        if not self.is_local:
            return float("inf")
        folder = self.path
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        return shutil.disk_usage(folder).free

    def reader(self) -> IO[bytes]:
        return self.fs.open(self.path, "rb")

    def read(self) -> bytes:
        return self.fs.cat_file(self.path)

    @contextmanager
    def writer(self, replace: bool = True) -> Iterator[IO[bytes]]:
        if not self.is_local:
            # Closing a store's own file would publish it, even after a failure.
            with tempfile.TemporaryDirectory() as folder:
                with open(f"{folder}/draft", "wb") as file:
                    yield file
                self.fs.put_file(file.name, self.path)
            return
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        draft = f"{self.path}.{uuid.uuid4().hex[:8]}{_UNFINISHED}"
        try:
            with open(draft, "wb") as file:
                yield file
            (os.replace if replace else os.link)(draft, self.path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)

    def write(self, data: bytes) -> None:
        with self.writer() as file:
            file.write(data)

    def create(self, data: bytes) -> bool:
        """Write a file only if there is none. Of several who try at once, one succeeds."""
        try:
            if self.is_local:
                with self.writer(replace=False) as file:
                    file.write(data)
            else:
                self.fs.pipe_file(self.path, data, mode="create")
        except OSError:  # stores differ in which one they raise
            if self.exists():
                return False
            raise
        return True

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm(self.path, recursive=True)
