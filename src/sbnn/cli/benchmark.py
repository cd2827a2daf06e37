import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sbnn.cli.options import Json, Names, Text, option
from sbnn.cli.output import print_json, print_table
from sbnn.errors import InputError

_FIGURES = ("rmse", "ll", "crps", "coverage", "seconds")


def command(
    names: Annotated[Names, Argument(metavar="[NAME]...", help="Default: all nine sets.")] = None,
    splits: Text = option("Such as 0-4 or 0,3. Default: all.", "LIST"),
    shifted: Annotated[bool, Option("--shifted", help="Run the gap and edge splits.")] = False,
    recipe: str = option("default or paper.", "NAME", "default"),
    results: Path = option("Keeps each finished split, to resume from.", "FOLDER", Path("results")),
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
        found = run_benchmark(names or [], _numbers(splits), shifted, recipe, results, report)
    if as_json:
        return print_json(found.to_dict("records"))
    header = ["set", "split", "runs", "RMSE", "LL", "CRPS", "90% coverage", "seconds"]
    return print_table(header, map(_cells, found.to_dict("records")))


def _numbers(text: str | None) -> list[int] | None:
    if text is None:
        return None
    spans = [re.fullmatch(r"\s*(\d{1,3})(?:-(\d{1,3}))?\s*", part) for part in text.split(",")]
    ranges = [span and range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans]
    if not all(ranges):
        raise InputError(f"--splits takes numbers and ranges, such as 0-4 or 0,3, not {text!r}.")
    return sorted({number for each in filter(None, ranges) for number in each})


def _cells(line: dict[str, Any]) -> list[object]:
    form = "{:.4g} ± {:.2g}" if line["splits"] > 1 else "{:.4g}"
    figures = (form.format(line[name], line[f"{name}_se"]) for name in _FIGURES)
    return [line["data"], line["kind"], line["splits"], *figures]
