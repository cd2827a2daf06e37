"""Writing: files that appear whole or not at all, and JSON."""

import json
import os
import secrets
import shutil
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
    """A scratch path with the same name, which replaces `path` if the block ends well. It has the
    permissions of the file that it replaces."""
    target = check_writable(path).resolve()
    # Not a private temporary folder, whose permissions a file keeps on Windows when it is moved.
    (folder := target.parent / f".sbnn-{secrets.token_hex(8)}").mkdir()
    try:
        scratch = folder / Path(path).name
        if target.exists():
            scratch.touch(target.stat().st_mode & 0o777 | 0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def json_text(content: object, indent: int | None = None) -> str:
    """With null for NaN and infinity, which JSON lacks."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), indent=indent)
