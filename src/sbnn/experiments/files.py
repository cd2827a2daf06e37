"""A campaign's own files: its description in TOML, and the sheet of its runs."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sbnn.encoding.targets import LIMIT_SIGN
from sbnn.errors import InputError, listed
from sbnn.experiments.campaign import Campaign
from sbnn.experiments.inputs import significant
from sbnn.experiments.outcomes import PASS
from sbnn.experiments.runs import NOTE, ROUND, Runs, read_runs
from sbnn.parsing.frames import label_of, loose
from sbnn.reading.formats import APPENDABLE, Layout
from sbnn.reading.table import FileOptions, explained, open_table
from sbnn.reading.writing import write_table

_KEYS = "inputs", "goals", "rules", "limits", "shared"
_PREDICTED_DIGITS = 5


class Sheet(NamedTuple):
    """The runs so far. They have a `layout` if rows can be added to their file."""

    runs: Runs
    path: Path | None = None
    layout: Layout | None = None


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
        inputs = keys.pop("inputs", {})
        if isinstance(inputs, dict):
            inputs = {name: _with_table(name, form, path.parent) for name, form in inputs.items()}
        return Campaign(inputs, keys.pop("goals", {}), **keys)


def _with_table(name: str, form: Any, folder: Path) -> Any:
    """The input's description, with its levels read from a file in `folder` if it names one."""
    keys = {key.lower(): value for key, value in form.items()} if isinstance(form, dict) else {}
    if not isinstance(file := keys.get("levels"), str):
        return form
    with open_table(folder / file, [name], FileOptions()) as table:
        first, *others = sorted(table.names, key=lambda own: loose(own) != loose(name))
        if others and all(re.fullmatch(r"-?[\d.,]+", own) for own in others):
            raise InputError(f"{file} needs a header, as its first row holds numbers.")
        levels = pd.concat(table.labels([first])).astype(object)
        numbers = table.whole(others, {}) if others else None
    # Levels that are all plain numbers are amounts, as they would be in a list.
    amounts = pd.to_numeric(levels.iloc[:, 0], errors="coerce")
    if list(map(label_of, amounts)) == list(levels.iloc[:, 0]):
        levels = amounts.to_frame()
    return keys | {"levels": pd.concat([levels, numbers], axis=1)}


def are_appendable(source: Path | None, target: Path | None) -> bool:
    endings = {path and path.suffix.lower() for path in (source, target)}
    return len(endings) == 1 and endings <= set(APPENDABLE)


def read_sheet(path: Path, campaign: Campaign, options: FileOptions, kept: bool) -> Sheet:
    """Reads the runs. If the file is `kept` and added to, other columns need not be readable."""
    with open_table(path, campaign.columns, replace(options, planned=True)) as table:
        cells, names = table.as_written(), set(map(loose, table.names))
        table.check_unmerged([own.name for own in campaign.outcomes if loose(own.name) in names])
    with explained(path):
        wanted = set(map(loose, [*campaign.columns, ROUND]))
        table.check([name for name in table.names if not kept or loose(name) in wanted])
        runs = read_runs(cells, campaign.space.inputs, campaign.outcomes, table.conventions)
    return Sheet(runs, path, table.raw.layout if kept else None)


def write_sheet(campaign: Campaign, sheet: Sheet, new: pd.DataFrame, output: Path | None) -> None:
    runs, path, layout = sheet
    if not (path and layout and output):
        table = with_new_runs(campaign, runs, new)
        return write_table(table, output, numbers_in_text=runs.conventions.numbers_in_text)
    from sbnn.reading.appending import append_rows

    with explained(path):
        last = max(runs.table.index, default=layout.header)
        return append_rows(path, output, layout, last, _new_rows(campaign, runs, new))


def with_new_runs(campaign: Campaign, runs: Runs, new: pd.DataFrame) -> pd.DataFrame:
    """The sheet for the next round: all earlier rows and columns, and then the `new` rows."""
    earlier, inputs = runs.table.astype(object), campaign.space.inputs
    theirs = {loose(name): name for name in earlier.columns}
    # Numbers are written as they were read, so that the new file has one decimal mark.
    for own, x in zip(inputs, runs.x.T, strict=True):
        if not own.levels and loose(own.name) in theirs:
            earlier[theirs[loose(own.name)]] = _numbers(x)
    for outcome, y, sides in zip(campaign.outcomes, runs.y.T, runs.sides.T, strict=True):
        name = theirs.get(loose(outcome.name))
        if (
            name
            and not outcome.word
            and PASS not in earlier[name].astype(str).str.casefold().values
        ):
            exact = ~np.isnan(y) & (sides == 0)
            signs = earlier[name].astype(str).str.extract(LIMIT_SIGN)[0]
            limit = signs + pd.Series([f"{value:.13g}" for value in y], earlier.index)
            earlier[name] = earlier[name].mask(exact, _numbers(y)).mask(sides != 0, limit)
    return pd.concat([earlier, _new_rows(campaign, runs, new)], ignore_index=True)


def _new_rows(campaign: Campaign, runs: Runs, new: pd.DataFrame) -> pd.DataFrame:
    """The rows to add, with blank results and the sheet's own spellings of the column names."""
    theirs = {loose(name): name for name in runs.table.columns}
    names = [own.name for own in campaign.space.inputs]
    figures = new.drop(columns=[*names, NOTE, ROUND]).apply(significant, digits=_PREDICTED_DIGITS)
    blanks = pd.DataFrame(None, new.index, [outcome.name for outcome in campaign.outcomes])
    new = pd.concat([new[[ROUND, *names]], blanks, figures, new[NOTE]], axis=1).astype(object)
    return new.rename(columns=lambda name: theirs.get(loose(name), name))


def _numbers(values: np.ndarray) -> np.ndarray:
    return np.array(
        [int(each) if each % 1 == 0 and abs(each) < 2**53 else each for each in values.tolist()],
        object,
    )
