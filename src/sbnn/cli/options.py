"""Arguments and groups of options that several commands share."""

import codecs
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sbnn.cli.output import tell
from sbnn.errors import InputError, ReadingError, listed

if TYPE_CHECKING:
    from sbnn.encoding.source import Facts, Source
    from sbnn.estimators import Estimator
    from sbnn.reading.labelled import Roles
    from sbnn.reading.table import FileOptions


def _checked_table(path: Path | None) -> Path | None:
    from sbnn.reading.writing import check_output

    check_output(path := None if str(path) == "-" else path)
    return path


def _checked_picture(path: Path | None) -> Path | None:
    if path:
        from sbnn.plots import check_picture

        check_picture(path)
    return path


_WAYS_ON = {
    "missing": "Correct it or, if it marks a gap, give {}.",
    "text": "To read the column as it is written, as categories, give {}.",
    "encoding": "Name its encoding, as in {}.",
}
_TABLES = "CSV, TSV, Parquet or xlsx files with the same columns."
_OUT = "A .csv, .tsv, .xlsx or .parquet file. Default: CSV to standard output."
Data = Annotated[
    Path, Argument(metavar="DATA", help="A CSV, TSV, Parquet or xlsx file; - for a pipe.")
]
Files = Annotated[list[Path], Argument(metavar="DATA...", help=_TABLES)]
ModelIn = Annotated[Path, Argument(metavar="MODEL", help="A file that sbnn fit wrote.")]
ModelOut = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")]
TableOut = Annotated[
    Path | None, Option("--output", "-o", metavar="OUT", help=_OUT, callback=_checked_table)
]
Target = Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")]
Targets = Annotated[
    list[str], Option("--target", "-t", metavar="COLUMN", help="A column to predict. Repeatable.")
]
Plot = Annotated[
    Path | None,
    Option(metavar="FILE", help="Also draw it: .png, .svg or .pdf.", callback=_checked_picture),
]
Coverage = Annotated[float, Option(help="The share of observations that an interval should hold.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an output that holds your own work.")
]
Seed = Annotated[int, Option(min=0, help="The same seed and rows give the same result.")]
Text = str | None
Names = list[str] | None


def option(meaning: str, metavar: str | None = None, default: Any = None, **checks: Any) -> Any:
    return Option(default, metavar=metavar, help=meaning, **checks)


class Group:
    """A dataclass whose fields become options of any command that takes it."""


@dataclass(frozen=True)
class Reading(Group):
    sheet: Text = option("The sheet of a spreadsheet.", "NAME")
    encoding: str = option("A text file's encoding, such as cp1252.", "NAME", "utf-8")
    decimal: Text = option("The decimal mark, where 1,234 is ambiguous.", ".|,")
    dates: Text = option("The order, where 01/02/2024 is ambiguous.", "dmy|mdy")
    missing: Names = option("A further text that marks a gap. Repeatable.", "TEXT")
    text: Names = option("Read as categories, as written. Repeatable.", "COLUMN")

    def file_options(self) -> "FileOptions":
        from sbnn.reading.table import FileOptions

        for flag, (one, other) in {"decimal": (".", ","), "dates": ("dmy", "mdy")}.items():
            if (value := getattr(self, flag)) not in (None, one, other):
                raise InputError(f"--{flag} takes {one!r} or {other!r}, not {value!r}.")
        try:
            "".encode(name := self.encoding)
        except LookupError as error:
            raise InputError(f"Unknown --encoding {name!r}. Try cp1252 or utf-16.") from error
        encoding = "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
        words = tuple(self.missing or ()), tuple(self.text or ())
        return FileOptions(self.sheet, encoding, self.decimal, self.dates, *words)


def with_flags(error: ReadingError) -> str:
    """The error's message, with the command-line options that would resolve it."""
    ways_on = {}
    for flag, values in error.choices.items():
        typed = (
            f"--{flag}{'=' if own.startswith('-') else ' '}{quote(own)}" for own in values[:12]
        )
        ways_on[flag] = _WAYS_ON.get(flag, "Give {}.").format(" or ".join(typed))
    return error.worded(ways_on)


@dataclass(frozen=True)
class Measurements(Group):
    y_std: Text = option("Each row's known measurement error.", "COLUMN")
    groups: Text = option("Rows that share a value are held out together.", "COLUMN")
    sample_weight: Text = option("Each row's weight in the fit.", "COLUMN")
    censored: Text = option(
        "-1 where the truth is at or below the target, 1 at or above.", "COLUMN"
    )

    def facts(self) -> "Facts":
        from sbnn.encoding.source import Facts

        return Facts(**vars(self))


@dataclass(frozen=True)
class Columns(Group):
    target: Targets
    ignore: Names = option("A column to leave out. Repeatable, or with commas.", "COLUMN")
    task: Text = option("Default: classify text and booleans.", "regress|classify")

    def roles(self, measurements: Measurements, modelling: "Modelling") -> "Roles":
        from sbnn.reading.labelled import Roles

        task = self.task and self.task.lower()
        if task not in (None, "regress", "classify"):
            raise InputError(f"--task takes regress or classify, not {self.task!r}.")
        flags = [
            *modelling.of_numbers(),
            *(n for n in ("y_std", "censored") if getattr(measurements, n)),
        ]
        if flags and task == "classify":
            raise InputError(f"A classifier takes no --{flags[0].replace('_', '-')}.")
        targets = tuple(dict.fromkeys(self.target))
        return Roles(
            targets, measurements.facts(), tuple(self.ignore or ()), "regress" if flags else task
        )


@dataclass(frozen=True)
class Modelling(Group):
    prior: Text = option(
        "Kernels or a formula, such as \"RBF(columns='age')\" or \"Formula('a * x', a=(0, 9))\".",
        "EXPR",
    )
    likelihood: Names = option(
        "Such as student-t, count or hurdle. Default: auto.", "[TARGET=]NAME"
    )
    target_range: Names = option("Bounds, such as 0,1 or 0,none.", "[TARGET=]LOW,HIGH")
    exposure: Text = option("The expected target is proportional to it.", "COLUMN")
    time: Text = option("The model is for later rows, and is validated forwards.", "COLUMN")
    increasing: Names = option("The expected target never falls along it. Repeatable.", "COLUMN")
    decreasing: Names = option("The expected target never rises along it. Repeatable.", "COLUMN")
    frequency_weights: bool = option("The sample weights are numbers of rows.", None, False)
    recipe: str = option("default or paper.", "NAME", "default")
    kl_weight: float | None = option("The paper's lambda. Default: 0.24.")
    batch_size: int | None = option("Rows in a training step. Default: by the number of rows.")
    max_steps: int | None = option("Training steps. Default: by the number of rows.")
    max_time: float | None = option("End the fit after about this long.", "SECONDS")
    keep_rows: bool = option("Store the training rows in the model file.", None, False)
    n_jobs: int | None = option("The most threads to keep busy. Default: all the cores.")
    seed: Seed = 0

    def of_numbers(self) -> dict[str, Any]:
        """The regression-only settings that the user gave."""
        given = {
            "likelihood": _by_target(self.likelihood, str.lower),
            "target_range": _by_target(self.target_range, parse_bounds),
            "exposure": self.exposure,
            "recipe": self.recipe.lower(),
        }
        return {
            name: value for name, value in given.items() if value not in (None, "auto", "default")
        }

    def estimator(self, source: "Source") -> "Estimator":
        from sbnn import SBNNClassifier, SBNNRegressor
        from sbnn.settings import prior_from

        names = "time increasing decreasing frequency_weights kl_weight batch_size max_steps "
        names += "max_time keep_rows n_jobs"
        shared = {name: getattr(self, name) for name in names.split()}
        shared |= {
            "prior": prior_from(self.prior),
            "random_state": self.seed,
        }
        if not source.classes:
            return SBNNRegressor(**shared, **self.of_numbers())
        classes = f"{len(source.classes)} classes ({listed(source.classes, 4)})"
        tell(f"The target {source.targets[0]!r} has {classes}, so the model is a classifier.")
        return SBNNClassifier(**shared)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with each parameter that is a `Group` spread out into that group's options."""
    own = inspect.signature(command).parameters
    groups = {n: p.annotation for n, p in own.items() if p.annotation in Group.__subclasses__()}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [each for name, p in own.items() for each in fields.get(name, {name: p}).values()]

    @wraps(command)
    def run(**given: Any) -> None:
        built = {n: group(**{f: given.pop(f) for f in fields[n]}) for n, group in groups.items()}
        command(**given, **built)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in spread}
    return run


def _by_target(given: Names, parse: Callable[[str], Any]) -> Any:
    """One value for all targets, or a dict from `TARGET=VALUE`s."""
    found = {
        target: parse(value) for target, _, value in (text.rpartition("=") for text in given or ())
    }
    if "" in found and len(found) > 1:
        raise InputError(
            f"Give one value for all targets or TARGET=VALUE for each, not {listed(given or ())}."
        )
    return found.get("", found or None)


def parse_bounds(text: str, flag: str = "--target-range") -> tuple[float | None, float | None]:
    ends = [end.strip().lower() for end in text.strip("()[] ").split(",")]
    try:
        low, high = (None if end in ("", "none") else float(end) for end in ends)
    except ValueError as error:
        wanted = "LOW,HIGH, such as 0,1 or 0,none"
        raise InputError(f"{flag} takes {wanted}, not {text!r}.") from error
    return low, high
