"""Arguments and groups of options that several commands share."""

import codecs
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sbnn.errors import InputError
from sbnn.files import check_writable

if TYPE_CHECKING:
    from sbnn import SBNNRegressor
    from sbnn.tables.labelled import Roles
    from sbnn.tables.reading import FileOptions

_TABLES = "CSV, TSV, Parquet or xlsx files with the same columns."
_OUT = "A .csv, .tsv or .parquet file. Default: CSV to standard output."
Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, Parquet or xlsx file.")]
Files = Annotated[list[Path], Argument(metavar="DATA...", help=_TABLES)]
ModelIn = Annotated[Path, Argument(metavar="MODEL", help="A file that sbnn fit wrote.")]
ModelOut = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")]
TableOut = Annotated[Path | None, Option("--output", "-o", metavar="OUT", help=_OUT)]
Target = Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")]
Coverage = Annotated[float, Option(help="The share of observations that an interval should hold.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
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
    encoding: str = option("Of a text file, such as cp1252.", "NAME", "utf-8")
    decimal: Text = option("The decimal mark, where 1,234 is ambiguous.", ".|,")
    dates: Text = option("The order, where 01/02/2024 is ambiguous.", "dmy|mdy")
    missing: Names = option("A further text that marks a gap. Repeatable.", "TEXT")
    text: Names = option("Read as categories, as written. Repeatable.", "COLUMN")

    def file_options(self) -> "FileOptions":
        from sbnn.tables.reading import FileOptions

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


@dataclass(frozen=True)
class Columns(Group):
    target: Target
    ignore: Names = option("Leave out. Repeatable, or with commas.", "COLUMN")
    y_std: Text = option("Each row's known measurement error.", "COLUMN")
    groups: Text = option("Rows that share a value are held out together.", "COLUMN")

    def roles(self) -> "Roles":
        from sbnn.tables.labelled import Roles

        return Roles(self.target, self.y_std, self.groups, tuple(self.ignore or ()))


@dataclass(frozen=True)
class Modelling(Group):
    prior: Text = option("A kernel, such as \"Linear() + RBF(columns='age')\".", "EXPR")
    likelihood: str = option("Such as gaussian, student-t or mixture.", "NAME", "auto")
    target_range: Text = option("Bounds on the target, such as 0,1 or 0,none.", "LOW,HIGH")
    recipe: str = option("default or paper.", "NAME", "default")
    kl_weight: float | None = option("The paper's lambda. Default: 0.24.")
    batch_size: int | None = option("Rows in a training step. Default: by the number of rows.")
    max_steps: int | None = option("Training steps. Default: by the number of rows.")
    max_time: float | None = option("End the fit after about this long.", "SECONDS")
    seed: Seed = 0

    def estimator(self) -> "SBNNRegressor":
        from sbnn import SBNNRegressor
        from sbnn.kernels.parsing import parse_prior

        given: dict[str, Any] = vars(self).copy()
        given |= {"recipe": self.recipe.lower(), "likelihood": self.likelihood.lower()}
        for name, parse in (("prior", parse_prior), ("target_range", _bounds)):
            given[name] = None if given[name] is None else parse(given[name])
        return SBNNRegressor(random_state=given.pop("seed"), **given)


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


def protect(output: Path | None, *inputs: Path) -> None:
    """Refuse an output that cannot be written, or that would replace an input."""
    exists = output and check_writable(output).exists()
    if output and exists and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"The output {output} is also an input, and would be lost. Name another.")


def _bounds(text: str) -> tuple[float | None, float | None]:
    ends = [end.strip().lower() for end in text.strip("()[] ").replace(":", ",").split(",")]
    try:
        low, high = (None if end in ("", "none") else float(end) for end in ends)
    except ValueError as error:
        wanted = "LOW,HIGH, such as 0,1 or 0,none"
        raise InputError(f"--target-range takes {wanted}, not {text!r}.") from error
    return low, high
