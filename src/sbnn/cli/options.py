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

if TYPE_CHECKING:
    from sbnn import SBNNRegressor
    from sbnn.tables.labelled import Roles
    from sbnn.tables.reading import FileOptions

Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, Parquet or xlsx file.")]
Files = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="CSV, TSV, Parquet or xlsx files with the same columns."),
]
ModelIn = Annotated[Path, Argument(metavar="MODEL", help="A file that sbnn fit wrote.")]
ModelOut = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
TableOut = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A .csv, .tsv or .parquet file. Default: CSV to standard output.",
    ),
]
Target = Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")]
Coverage = Annotated[float, Option(help="The share of observations that an interval should hold.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Seed = Annotated[int, Option(min=0, help="The same seed and rows give the same result.")]
Names = list[str] | None


class Group:
    """A dataclass whose fields become options of any command that takes it."""


@dataclass(frozen=True)
class Reading(Group):
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a spreadsheet.")] = None
    encoding: Annotated[str, Option(metavar="NAME", help="Of a text file, such as cp1252.")] = (
        "utf-8"
    )
    decimal: Annotated[
        str | None, Option(metavar=".|,", help="The decimal mark, where 1,234 is ambiguous.")
    ] = None
    dates: Annotated[
        str | None, Option(metavar="dmy|mdy", help="The order, where 01/02/2024 is ambiguous.")
    ] = None
    missing: Annotated[
        Names, Option(metavar="TEXT", help="A further text that marks a gap. Repeatable.")
    ] = None
    text: Annotated[
        Names, Option(metavar="COLUMN", help="Read as categories, as written. Repeatable.")
    ] = None

    def file_options(self) -> "FileOptions":
        from sbnn.tables.reading import FileOptions

        for flag, value, choices in (
            ("--decimal", self.decimal, (".", ",")),
            ("--dates", self.dates, ("dmy", "mdy")),
        ):
            if value not in (None, *choices):
                raise InputError(f"{flag} takes {choices[0]!r} or {choices[1]!r}, not {value!r}.")
        try:
            "".encode(self.encoding)
        except LookupError as error:
            raise InputError(
                f"Unknown --encoding {self.encoding!r}. Try cp1252 or utf-16."
            ) from error
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        return FileOptions(
            self.sheet,
            encoding,
            self.decimal,
            self.dates,
            tuple(self.missing or ()),
            tuple(self.text or ()),
        )


@dataclass(frozen=True)
class Columns(Group):
    target: Target
    ignore: Annotated[
        Names, Option(metavar="COLUMN", help="Leave out. Repeatable, or with commas.")
    ] = None
    y_std: Annotated[
        str | None, Option(metavar="COLUMN", help="Each row's known measurement error.")
    ] = None
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows that share a value are held out together.")
    ] = None

    def roles(self) -> "Roles":
        from sbnn.tables.labelled import Roles

        return Roles(self.target, self.y_std, self.groups, tuple(self.ignore or ()))


@dataclass(frozen=True)
class Modelling(Group):
    prior: Annotated[
        str | None,
        Option(metavar="EXPR", help="A kernel, such as \"Linear() + RBF(columns='age')\"."),
    ] = None
    likelihood: Annotated[
        str, Option(metavar="NAME", help="auto, gaussian, heteroscedastic, student-t or mixture.")
    ] = "auto"
    target_range: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Bounds on the target, such as 0,1 or 0,none.")
    ] = None
    recipe: Annotated[str, Option(metavar="NAME", help="default or paper.")] = "default"
    kl_weight: Annotated[float | None, Option(help="The paper's lambda. Default: 0.24.")] = None
    batch_size: Annotated[
        int | None, Option(help="Rows in a training step. Default: by the number of rows.")
    ] = None
    max_steps: Annotated[
        int | None, Option(help="Training steps. Default: by the number of rows.")
    ] = None
    max_time: Annotated[
        float | None, Option(metavar="SECONDS", help="End the fit after about this long.")
    ] = None
    seed: Seed = 0

    def estimator(self) -> "SBNNRegressor":
        from sbnn import SBNNRegressor
        from sbnn.kernels.parsing import parse_prior

        return SBNNRegressor(
            recipe=self.recipe.lower(),
            prior=None if self.prior is None else parse_prior(self.prior),
            likelihood=self.likelihood.lower(),
            target_range=None if self.target_range is None else _bounds(self.target_range),
            kl_weight=self.kl_weight,
            batch_size=self.batch_size,
            max_steps=self.max_steps,
            max_time=self.max_time,
            random_state=self.seed,
        )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with each parameter that is a `Group` spread out into that group's options."""
    own = inspect.signature(command).parameters
    groups = {
        n: p.annotation
        for n, p in own.items()
        if inspect.isclass(p.annotation) and issubclass(p.annotation, Group)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [
        each
        for name, p in own.items()
        for each in (fields[name].values() if name in groups else [p])
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{field: given.pop(field) for field in fields[name]})
            for name, group in groups.items()
        }
        command(**given, **built)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in spread}
    return run


def protect(output: Path | None, *inputs: Path) -> None:
    """Refuse an output that cannot be written, or that would replace an input."""
    from sbnn.files import check_writable

    if (
        output
        and check_writable(output).exists()
        and any(p.exists() and output.samefile(p) for p in inputs)
    ):
        raise InputError(
            f"The output {output} is also an input, and would be lost. Name another file."
        )


def _bounds(text: str) -> tuple[float | None, float | None]:
    ends = [end.strip().lower() for end in text.strip("()[] ").replace(":", ",").split(",")]
    try:
        low, high = (None if end in ("", "none") else float(end) for end in ends)
    except ValueError as error:
        raise InputError(
            f"--target-range takes LOW,HIGH, such as 0,1 or 0,none, not {text!r}."
        ) from error
    return low, high
