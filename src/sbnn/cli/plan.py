from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

    Writes a sheet of all the runs, with blanks for the new results. Fill it in, and pass it back.
    """
    import pandas as pd

    from sbnn.experiments.files import read_campaign, read_sheet, with_new_runs
    from sbnn.parsing.frames import loose
    from sbnn.reading.writing import write_table

    campaign = read_campaign(description)
    protect(
        output if n else None, is_untouched, [description, None if overwrite else so_far], overwrite
    )
    protect(plot, is_picture, [description, so_far], overwrite)
    options = reading.file_options()
    runs = read_sheet(so_far, campaign, options) if so_far else campaign.read(None)
    if plot and not runs.measured.any():
        raise InputError("There is nothing to plot until a run has its results.")
    new = campaign.suggest(runs, n, seed, coverage=coverage) if n else pd.DataFrame()
    if n and (output or not as_json):
        sheet = with_new_runs(campaign, runs, new)
        write_table(sheet, output, numbers_in_text=runs.conventions.numbers_in_text)
        # A sheet with earlier runs may become their only record.
        remember(None if so_far else output)
    if plot:
        from sbnn import plots

        plots.save_picture(plots.plot_campaign(campaign, runs), plot)
    best = campaign.best(runs)
    if as_json:
        return print_json({"next": new.to_dict("records"), "best": best.to_dict("records")})
    wanted = set(map(loose, campaign.columns))
    lines = _progress(runs, best[[name for name in best if loose(name) in wanted]])
    if n and output:
        shown = new.dropna(axis=1, how="all").iloc[:, :-1].astype(object)
        lines += ["", *table_lines(list(shown), shown.to_numpy().tolist()), ""]
        lines.append(f"Fill in the results in {output}, and pass it back as RUNS.")
    for line in lines:
        (tell if n and not output else say)(line)
    return None


def _progress(runs: "Runs", best: "pd.DataFrame") -> list[str]:
    counts = runs.measured.sum(), runs.pending.sum(), runs.failed.sum()
    opening = "Runs so far: {:,} measured, {:,} pending and {:,} failed.".format(*counts)
    if not len(best):
        return [opening + " None has all its results and meets the limits." * bool(counts[0])]
    which = "The best" if len(best) == 1 else f"Of the {len(best):,} that no other beats"
    rows = best[:: -(-len(best) // _BEST_SHOWN)].itertuples()
    return [f"{opening} {which}:", *table_lines(["row", *best.columns], rows)]
