from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sbnn.cli.options import (
    Coverage,
    Json,
    Overwrite,
    Plot,
    Reading,
    Seed,
    TableOut,
)
from sbnn.cli.output import print_json, say, table_lines, tell
from sbnn.cli.replacing import is_picture, is_untouched, protect, remember
from sbnn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from sbnn.experiments.findings import Findings
    from sbnn.experiments.runs import Runs

_BEST_SHOWN = 10


def command(
    description: Annotated[
        Path, Argument(metavar="CAMPAIGN", help="A TOML file of inputs, goals, rules and limits.")
    ],
    so_far: Annotated[Path | None, Argument(metavar="[RUNS]", help="The runs so far.")] = None,
    *,
    n: Annotated[int, Option("-n", min=0, help="How many runs to plan; 0 only reports.")] = 4,
    output: TableOut = None,
    overwrite: Overwrite = False,
    plot: Plot = None,
    coverage: Coverage = 0.9,
    seed: Seed = 0,
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Plan the next runs of an experimental campaign.

    Adds them to the sheet of runs, with blanks for the results. Fill it in, and pass it back.
    """
    from sbnn.experiments.files import Sheet, are_appendable, read_campaign, read_sheet, write_sheet
    from sbnn.parsing.frames import loose

    campaign, kept = read_campaign(description), are_appendable(so_far, output)
    _protect(output if n else None, description, so_far, overwrite)
    protect(plot, is_picture, [description, so_far], overwrite)
    options, sheet = reading.file_options(), Sheet(campaign.read(None))
    sheet = read_sheet(so_far, campaign, options, kept or not n) if so_far else sheet
    if plot and not sheet.runs.measured.any():
        raise InputError("There is nothing to plot until a run has its results.")
    runs = sheet.runs
    new, review = campaign.plan(runs, n, seed, coverage)
    if n and (output or not as_json):
        write_sheet(campaign, sheet, new, output)
        # A sheet with earlier runs may be their only record, so it is never marked as replaceable.
        remember(None if so_far else output)
    if plot:
        from sbnn import plots

        plots.save_picture(plots.plot_campaign(campaign, runs), plot)
    best, found = campaign.best(runs), review()
    if as_json:
        listed = {"next": new.to_dict("records"), "best": best.to_dict("records")}
        return print_json(listed | {"findings": found and _as_json(found)})
    wanted = set(map(loose, campaign.columns))
    lines = _progress(runs, best[[name for name in best if loose(name) in wanted]])
    lines += _findings(found, n, coverage) if found else []
    if n and output:
        shown = new.dropna(axis=1, how="all").iloc[:, :-1].astype(object)
        lines += ["", *table_lines(list(shown), shown.to_numpy().tolist()), ""]
        lines.append(f"Fill in the results in {output}, and pass it back as RUNS.")
    for line in lines:
        (tell if n and not output else say)(line)
    return None


def _protect(output: Path | None, description: Path, so_far: Path | None, overwrite: bool) -> None:
    """Check the output. It may be the file of runs itself, if nothing in that would be lost."""
    from sbnn.experiments.files import are_appendable
    from sbnn.reading.formats import SPREADSHEETS
    from sbnn.reading.writing import check_output

    same = bool(
        output and so_far and output.exists() and so_far.exists() and output.samefile(so_far)
    )
    if not are_appendable(so_far, output):
        if same and so_far and so_far.suffix.lower() in SPREADSHEETS:
            raise InputError(
                f"The formats and formulas of {so_far} could not be kept. Save it as .xlsx."
            )
        check_output(output)
    in_place = same and (overwrite or are_appendable(so_far, output))
    protect(
        output, is_untouched, [description, None if in_place else so_far], overwrite or in_place
    )


def _findings(found: "Findings", count: int, coverage: float) -> list[str]:
    shares = found.importance.sort_values(found.importance.columns[0], ascending=False)
    lines = ["", "How much each input matters, by the model:"]
    lines += table_lines(["input", *shares], shares.map("{:.0%}".format).itertuples())
    lines += ["", f"The best setting by the model, with a {coverage:.0%} interval for a run there:"]
    lines += table_lines(["for", *found.best], found.best.astype(object).itertuples())
    if count:
        margins = " or ".join(f"{own:g} in {name}" for name, own in found.margins.items())
        chance = "under 1%" if found.chance < 0.01 else f"{min(found.chance, 0.99):.0%}"
        lines += ["", f"The chance that the new runs beat the best by over {margins} is {chance}."]
    return lines


def _as_json(found: "Findings") -> dict[str, Any]:
    tables = {"importance": found.importance.to_dict(), "best": found.best.to_dict("index")}
    return found._asdict() | tables


def _progress(runs: "Runs", best: "pd.DataFrame") -> list[str]:
    counts = runs.measured.sum(), runs.pending.sum(), runs.failed.sum()
    opening = "Runs so far: {:,} measured, {:,} pending and {:,} failed.".format(*counts)
    if not len(best):
        return [opening + " None has all its results and meets the limits." * bool(counts[0])]
    which = "The best" if len(best) == 1 else f"Of the {len(best):,} that no other beats"
    rows = best[:: -(-len(best) // _BEST_SHOWN)].itertuples()
    return [f"{opening} {which}:", *table_lines(["row", *best.columns], rows)]
