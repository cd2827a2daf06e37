"""The state of a training run on disk, from which it goes on as if never stopped."""

import time
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sbnn.errors import InputError
from sbnn.files import atomic_path

T = TypeVar("T")
SECONDS_BETWEEN = 5.0


class Checkpoint:
    """One file. `fingerprint` stands for the data and settings that the run must share."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path, self.fingerprint, self.saved_at = path, fingerprint, time.monotonic()

    def restore(self, fresh: T) -> T:
        """What was saved, in the structure of `fresh`; `fresh` itself if nothing was."""
        if not self.path.exists():
            return fresh
        leaves, structure = jax.tree.flatten(fresh)
        try:
            with safe_open(self.path, "numpy") as file:
                if file.metadata() != {"fingerprint": self.fingerprint}:
                    raise InputError(
                        f"The checkpoint in {self.path.parent} is from a fit with other data or "
                        "settings. Delete that folder to start afresh."
                    )
                return structure.unflatten([file.get_tensor(str(i)) for i in range(len(leaves))])
        except SafetensorError as error:
            raise InputError(f"{self.path} is damaged ({error}). Delete it to start afresh.") from error

    def save(self, state: object, now: bool = False) -> None:
        if now or time.monotonic() - self.saved_at >= SECONDS_BETWEEN:
            leaves = {str(i): np.array(leaf, order="C") for i, leaf in enumerate(jax.tree.leaves(state))}
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(self.path) as scratch:
                scratch.write_bytes(save(leaves, {"fingerprint": self.fingerprint}))
            self.saved_at = time.monotonic()
