"""A campaign's own files: its description in TOML, and the sheet of its runs."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from sbnn.encoding.targets import LIMIT_SIGN
from sbnn.errors import InputError, listed
from sbnn.experiments.campaign import Campaign
from sbnn.experiments.inputs import significant
from sbnn.experiments.runs import NOTE, ROUND, Runs, read_runs
from sbnn.parsing.frames import loose
from sbnn.reading.table import FileOptions, explained, open_table

_KEYS = "inputs", "goals", "rules", "limits"
_PREDICTED_DIGITS = 5


def read_campaign(path: Path) -> Campaign:
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from error
    with explained(path):
        keys = {key.lower(): value for key, value in given.items()}
        if unknown := [key for key in keys if key not in _KEYS]:
            raise InputError(f"Unknown key {listed(unknown)}. A campaign has {listed(_KEYS)}.")
        # In TOML, a line under a heading belongs to that heading.
        for table in (own for own in list(keys.values()) if isinstance(own, dict)):
            for key in (key for key in list(table) if key.lower() in _KEYS[2:]):
                if key.lower() in keys:
                    raise InputError(f"It gives {key} twice.")
                keys[key.lower()] = table.pop(key)
        return Campaign(keys.pop("inputs", {}), keys.pop("goals", {}), **keys)


def read_sheet(path: Path, campaign: Campaign, options: FileOptions) -> Runs:
    with open_table(path, campaign.columns, options) as table:
        cells, names = table.as_written(), set(map(loose, table.names))
        table.check_unmerged([own.name for own in campaign.outcomes if loose(own.name) in names])
    with explained(path):
        table.check(table.names)
        return read_runs(cells, campaign.space.inputs, campaign.outcomes, table.conventions)


def with_new_runs(campaign: Campaign, runs: Runs, new: pd.DataFrame) -> pd.DataFrame:
    """The sheet for the next round: all earlier rows and columns, and then the `new` rows."""
    earlier, inputs = runs.table.astype(object), campaign.space.inputs
    theirs = {loose(name): name for name in earlier.columns}
    # Numbers are written as they were read, so that the new file has one decimal mark.
    for own, x in zip(inputs, runs.x.T, strict=True):
        if not own.levels and loose(own.name) in theirs:
            earlier[theirs[loose(own.name)]] = _numbers(x)
    for outcome, y, sides in zip(campaign.outcomes, runs.y.T, runs.sides.T, strict=True):
        if name := theirs.get(loose(outcome.name)):
            exact = ~np.isnan(y) & (sides == 0)
            signs = earlier[name].astype(str).str.extract(LIMIT_SIGN)[0]
            limit = signs + pd.Series([f"{value:.13g}" for value in y], earlier.index)
            earlier[name] = earlier[name].mask(exact, _numbers(y)).mask(sides != 0, limit)
    names = [own.name for own in inputs]
    figures = new.drop(columns=[*names, NOTE, ROUND]).apply(significant, digits=_PREDICTED_DIGITS)
    blanks = pd.DataFrame(None, new.index, [outcome.name for outcome in campaign.outcomes])
    new = pd.concat([new[[ROUND, *names]], blanks, figures, new[NOTE]], axis=1).astype(object)
    new = new.rename(columns=lambda name: theirs.get(loose(name), name))
    return pd.concat([earlier, new], ignore_index=True)


def _numbers(values: np.ndarray) -> np.ndarray:
    return np.array(
        [int(each) if each % 1 == 0 and abs(each) < 2**53 else each for each in values.tolist()],
        object,
    )
