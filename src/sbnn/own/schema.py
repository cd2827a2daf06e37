"""A schema that reads inputs through a trained network, whose features become the columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.encoding.schema import Schema
from sbnn.errors import InputError
from sbnn.networks.own import Network
from sbnn.numerics.chunks import by_chunks
from sbnn.own.body import Body, body_of
from sbnn.own.fading import Fading
from sbnn.own.inputs import Form, flattened, rows_at_once
from sbnn.shapes import Cells, Values

_PROBED = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkSchema(Schema):
    """The network's features are narrowed, joined by a constant, faded and rotated into `columns`.
    Without the rotation, a unit that is never active would be a constant column. `probe` is the
    output for a fixed input at the fit, which reveals a later change to the network's code."""

    has_users_columns = False
    network: Network
    shape: tuple[int, ...]
    whole: bool
    seed: int
    arrays: tuple[Values, ...]
    narrow: Float[np.ndarray, "features hidden"]
    fading: Fading
    rotation: Float[np.ndarray, "columns columns"]
    probe: tuple[Values, ...] = ()

    @property
    def body(self) -> Body:
        return body_of(self.network, Form(self.shape, self.whole), self.seed)

    @property
    def width(self) -> int:
        return int(np.prod(self.shape))

    def select(self, X: Any) -> pd.DataFrame:
        table, form = flattened(X, self.names)
        if form.shape != self.shape:
            raise InputError(f"An input has the shape {self.shape}, but in X it has {form.shape}.")
        if self.whole and not form.whole and np.any(table.to_numpy() % 1):
            raise InputError("The network was fitted to whole numbers, but X has fractions.")
        return table

    def cells(self, X: Any) -> Cells:
        return self.cells_of_typed(self.select(X))

    def cells_of_typed(self, table: pd.DataFrame) -> Cells:
        def part(rows: slice) -> Cells:
            flat = table.iloc[rows].to_numpy()
            hidden = np.c_[self.body.features(self._arrays, flat) @ self.narrow, np.ones(len(flat))]
            return self.fading(hidden, self.body.embedded(flat)) @ self.rotation

        return by_chunks(part, len(table), rows_at_once(self.width))

    def typed(self, frame: pd.DataFrame) -> pd.DataFrame:
        self.check_columns("A check")
        return frame

    def probed(self) -> tuple[Values, Values]:
        made_up = np.random.RandomState(0).uniform(0.5, 2, (1, self.width))
        embedded = self.body.embedded(made_up)
        if embedded.size != self.fading.low.size:
            raise InputError("its embed gives a vector of another size")
        return self.body.features(self._arrays, made_up), embedded[:, :_PROBED]

    def check_code(self) -> None:
        sizes = [array.size for array in self.arrays]
        if sizes != [array.size for array in self.body.start] or self.body.width != len(
            self.narrow
        ):
            raise InputError("its parameters or its features have other sizes")
        for what, now, then in zip(
            ("features", "embeddings"), self.probed(), self.probe, strict=True
        ):
            if not np.allclose(now, then, atol=0.02 * abs(then).max()):
                raise InputError(f"it gives other {what}")

    def position(self, column: str | int) -> int:
        self.check_columns("This")
        return super().position(column)

    @cached_property
    def _arrays(self) -> list[Values]:
        return [np.asarray(array, np.float32) for array in self.arrays]
