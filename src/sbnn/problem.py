"""What a fit or an update was asked to do."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sbnn.encoding.schema import Schema
from sbnn.encoding.source import Source
from sbnn.errors import InputError
from sbnn.model.joint import Joint
from sbnn.rows import Rows
from sbnn.settings import Settings


@dataclass(frozen=True)
class Problem:
    """The rows, the settings, and any `query` rows where predictions will be wanted.

    Rows always have an error and a weight. Where the user stated none, an update gives them those
    of an average row of the fit.
    """

    source: Source
    settings: Settings
    query: Any = None
    errors_stated: bool = False
    weights_stated: bool = False

    def as_cells(self, schema: Schema) -> tuple[Rows, pd.Index]:
        """The rows as an earlier fit reads them, and their labels."""
        exposure, time = (
            at if at is None else schema.columns[at].name for at in (schema.exposed, schema.time)
        )
        settings = replace(self.settings, exposure=exposure, time=time)
        rows = settings.admit(self.source.whole(), self.source.targets)
        if not rows.size:
            raise InputError("There are no rows to take in.")
        return rows._replace(x=schema.cells_of_typed(rows.x)), rows.x.index

    def new_rows(self, joint: Joint) -> tuple[Rows, pd.Index]:
        """As `as_cells`, with any unstated error or weight as in an average row of the fit."""
        rows, labels = self.as_cells(joint.schema)
        exposure = joint.schema.exposure(rows.x)
        for at, model in enumerate(joint.models) if not self.errors_stated else ():
            slope = model.link.slope(np.nan_to_num(rows.y[:, at]) / exposure)
            rows.known_error[:, at] = model.noise.known_error * exposure * slope
        if self.weights_stated:
            rows = rows._replace(weight=rows.weight / joint.models[0].summary.weight_unit)
        return rows, labels
