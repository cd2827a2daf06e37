"""A user's table, with the columns that `sbnn predict` adds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sbnn.errors import warn
from sbnn.model.answers import answers
from sbnn.model.joint import Joint
from sbnn.questions.changes import chance_in_spec
from sbnn.reading.table import Table, explained
from sbnn.reading.writing import PLAIN, Dialect, write_table
from sbnn.shapes import Cells


@dataclass
class TableWriter:
    """Adds predictions to a table, counting the `rows` answered and those `flagged` as novel.
    `specs` has limits by target position, and the `unknown` inputs are treated as missing."""

    joint: Joint
    coverage: float = 0.9
    specs: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    tolerances: Mapping[str, float] = field(default_factory=dict)
    unknown: Sequence[str] = ()
    rows: int = 0
    flagged: int = 0

    def columns(self, typed: pd.DataFrame, cells: Cells) -> dict[str, Any]:
        each = [answers(model, typed, cells, self.coverage) for model in self.joint.models]
        self.rows += len(cells)
        self.flagged += sum(map(any, zip(*(list(own.values())[-1] for own in each), strict=True)))
        for at, spec in self.specs.items():
            name = f"{(model := self.joint.models[at]).summary.target}_in_spec"
            each[at][name] = chance_in_spec(model, cells, *spec, self.tolerances)
        columns: dict[str, Any] = {}
        for at, own in enumerate(each, 1):
            # Targets such as `x` and `x_noise` would both give an `x_noise_std`.
            columns |= {f"{name}_{at}" if name in columns else name: own[name] for name in own}
        return columns

    def write(self, table: Table, output: Path | None, dialect: Dialect = PLAIN) -> None:
        schema = self.joint.schema
        nothing = pd.DataFrame(self.columns(pd.DataFrame(), schema.typical[:0]))
        kept, inputs = make_room(table.names, list(nothing)), schema.readable(table.names)
        table.find(inputs := [name for name in inputs if name not in self.unknown])

        def answered() -> Iterator[pd.DataFrame]:
            frames = replace(table, records=True).frames(inputs, schema.expected_spellings)
            for verbatim, typed in zip(table.verbatim(), frames, strict=False):
                typed = typed.assign(**dict.fromkeys(self.unknown))
                with explained(table.path):
                    cells = schema.cells_of_typed(typed)
                # A subtotal keeps its place, and gets no answer.
                added = pd.DataFrame(self.columns(typed, cells), typed.index)
                if table.raw.summaries:
                    whole = {name: object for name, own in added.items() if own.dtype.kind in "bi"}
                    added = added.astype(whole).reindex(verbatim.index)
                yield pd.concat([verbatim.set_axis(kept, axis=1), added], axis=1)
            if not self.rows:
                notes = {name: object for name in nothing if "_note" in name}
                yield pd.concat([pd.DataFrame(columns=kept), nothing.astype(notes)], axis=1)

        unchanged = kept if table.raw.separator else ()
        write_table(answered(), output, unchanged, table.conventions.numbers_in_text, dialect)


def make_room(names: list[str], added: list[str]) -> list[str]:
    """Each input column's name in the output: its own, unless one of the `added` takes that."""
    kept = {}
    for name in names:
        kept[name] = name
        while kept[name] in added or (kept[name] != name and kept[name] in names):
            kept[name] += "_input"
        if kept[name] != name:
            warn(f"Column {name!r} is written as {kept[name]!r}: a prediction takes its name.")
    return list(kept.values())
