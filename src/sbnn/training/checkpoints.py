"""The state of a training run on disk, from which it goes on as if never stopped."""

import time
from pathlib import Path
from typing import TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from sbnn.errors import InputError
from sbnn.files import atomic_path
from sbnn.numerics.trees import leaves, mapped

T = TypeVar("T")
SECONDS_BETWEEN = 5.0


class Checkpoint:
    """One file, whose name should stand for the data and settings of its run."""

    def __init__(self, path: Path) -> None:
        self.path, self.saved_at = path, time.monotonic()

    def restore(self, fresh: T) -> T:
        """What was saved, in the structure of `fresh`; `fresh` itself if nothing was."""
        if not self.path.exists():
            return fresh
        try:
            saved = load_file(self.path)
        except SafetensorError as error:
            raise InputError(f"{self.path} is damaged ({error}). Delete it to restart.") from error
        arrays = (saved[str(at)] for at in range(len(saved)))
        return mapped(lambda _: next(arrays), fresh)

    def save(self, state: object) -> None:
        if time.monotonic() - self.saved_at >= SECONDS_BETWEEN:
            arrays = {str(i): np.array(a, order="C") for i, a in enumerate(leaves(state))}
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(self.path) as scratch:
                scratch.write_bytes(save(arrays))
            self.saved_at = time.monotonic()
