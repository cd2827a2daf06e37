import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sbnn.cli.options import Json
from sbnn.cli.output import print_json, print_table
from sbnn.errors import InputError


def command(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="Such as boston or protein. Default: all nine."),
    ] = None,
    splits: Annotated[
        str | None, Option(metavar="LIST", help="Such as 0-4 or 0,3. Default: all.")
    ] = None,
    shifted: Annotated[bool, Option("--shifted", help="Run the gap and edge splits.")] = False,
    recipe: Annotated[str, Option(metavar="NAME", help="default or paper.")] = "default",
    results: Annotated[
        Path, Option(metavar="FOLDER", help="Keeps each finished split, so that a run resumes.")
    ] = Path("results"),
    as_json: Json = False,
) -> None:
    """Run the UCI benchmark.

    The data is downloaded, unless SBNN_DATA_DIR names a folder that holds it.
    """
    from sbnn.evaluation.benchmark import run_benchmark
    from sbnn.progress import progress_bar

    if recipe not in ("default", "paper"):
        raise InputError(f"--recipe takes default or paper, not {recipe!r}.")
    with progress_bar(True) as report:
        lines = run_benchmark(
            names or [], _numbers(splits), shifted, recipe, results, report
        ).to_dict("records")
    if as_json:
        return print_json(lines)
    figures = ("rmse", "ll", "crps", "coverage", "seconds")
    return print_table(
        ["set", "split", "runs", "RMSE", "LL", "CRPS", "90% coverage", "seconds"],
        (
            [
                line["data"],
                line["kind"],
                line["splits"],
                *(_with_error(line, name) for name in figures),
            ]
            for line in lines
        ),
    )


def _numbers(text: str | None) -> list[int] | None:
    if text is None:
        return None
    spans = [re.fullmatch(r"\s*(\d{1,3})(?:-(\d{1,3}))?\s*", part) for part in text.split(",")]
    ranges = [span and range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans]
    if not all(ranges):
        raise InputError(f"--splits takes numbers and ranges, such as 0-4 or 0,3, not {text!r}.")
    return sorted({number for each in filter(None, ranges) for number in each})


def _with_error(line: dict[str, Any], figure: str) -> str:
    return f"{line[figure]:.4g}" + (f" ± {line[f'{figure}_se']:.2g}" if line["splits"] > 1 else "")
