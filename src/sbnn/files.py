"""Writing: files that appear whole or not at all, scratch files, and JSON."""

import errno
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from sbnn.errors import InputError

FilePath = str | os.PathLike[str]
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_spent: ContextVar[list[Path] | None] = ContextVar("spent", default=None)


def check_writable(path: FilePath) -> Path:
    """Fail before the work, not after it, where `path` cannot become a file."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it exists and is not a plain file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(folder := path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {folder} is read-only.")
    return path


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """A scratch path with the same name, which replaces `path` if the block ends well. It has the
    permissions of the file that it replaces."""
    target = check_writable(path).resolve()
    # Not a private temporary folder, whose permissions a file keeps on Windows when it is moved.
    folder = target.parent / f".sbnn-{secrets.token_hex(8)}"
    try:
        folder.mkdir()
        scratch = folder / Path(path).name
        if target.exists():
            scratch.touch(target.stat().st_mode & 0o777 | 0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(f"Cannot write {path}: {os.strerror(error.errno)}.") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="sbnn-") as folder:
            yield Path(folder)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(
            f"There is no room in the temporary folder {tempfile.gettempdir()}. Make some, or "
            "name another folder in the variable TMPDIR."
        ) from error


def discard(path: Path) -> None:
    """Remove a file, and its folder if that is then empty. Under `discards_at_end`, this waits."""
    if (spent := _spent.get()) is not None:
        return spent.append(path)
    path.unlink(missing_ok=True)
    with suppress(OSError):
        path.parent.rmdir()


@contextmanager
def discards_at_end() -> Iterator[None]:
    """Put off each `discard` until the block succeeds, so that checkpoints survive a failure."""
    spent: list[Path] = []
    token = _spent.set(spent)
    try:
        yield
    finally:
        _spent.reset(token)
    for path in spent:
        discard(path)


def json_text(content: object, indent: int | None = None) -> str:
    """Strict JSON, with null for NaN and infinity, and with dates as text."""
    return json.dumps(
        json.loads(json.dumps(content, default=str), parse_constant=lambda _: None), indent=indent
    )
