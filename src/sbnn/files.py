"""Writing a file so that it appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sbnn.errors import InputError

FilePath = str | os.PathLike[str]


def check_writable(path: FilePath) -> Path:
    """Fail before the work, not after it, where `path` cannot become a file."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it exists and is not a plain file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    return path


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """A scratch path with the same name, which replaces `path` if the block ends well."""
    target = check_writable(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".sbnn-", dir=target.parent) as folder:
        scratch = Path(folder) / Path(path).name
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
