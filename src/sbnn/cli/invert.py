from pathlib import Path
from typing import Annotated

from typer import Option

from sbnn.cli.options import (
    Coverage,
    Data,
    ModelIn,
    Overwrite,
    Plot,
    Reading,
    TableOut,
    Text,
    option,
)
from sbnn.cli.output import tell
from sbnn.cli.replacing import is_picture, is_untouched, protect, remember
from sbnn.errors import InputError, listed


def command(
    model: ModelIn,
    data: Data,
    *,
    solve_for: Annotated[str, Option(metavar="COLUMN", help="The input to find.")],
    of: Text = option("Which of several targets was measured.", "NAME"),
    output: TableOut = None,
    coverage: Coverage = 0.9,
    plot: Plot = None,
    standards: Path | None = option("For --plot: the table that the model was fitted to.", "FILE"),
    reading: Reading,
    overwrite: Overwrite = False,
) -> None:
    """Find the input that gave each measured result.

    DATA has the results under the target's name, and any other inputs. Each row comes back with an
    estimate, its interval, and a note if it cannot be read off the curve.
    """
    import pandas as pd

    from sbnn.encoding.targets import with_limits
    from sbnn.loading import load_estimator
    from sbnn.parsing.frames import loose
    from sbnn.parsing.spelling import Spelling
    from sbnn.questions import inverse
    from sbnn.questions.predicting import make_room
    from sbnn.reading.table import explained, open_table, side_of
    from sbnn.reading.writing import write_table

    protect(output, is_untouched, [model, data, standards], overwrite)
    protect(plot, is_picture, [model, data, standards], overwrite)
    if standards and not plot:
        raise InputError("--standards is for a --plot, and there is none.")
    estimator = load_estimator(model)
    targets = [loose(own.summary.target) for own in estimator.joint_.models]
    if loose(of) not in targets if of else targets[1:]:
        raise InputError(f"Say what was measured with --of: {listed(estimator.joint_.targets)}.")
    own = inverse.target_of(estimator, of)
    schema, target = own.schema, own.summary.target
    name = schema.columns[inverse.solved_column(own, solve_for)].name
    wanted = [target, *(each for each in schema.inputs if each != name)]
    known = {target: Spelling("number")} | schema.expected_spellings
    with open_table(data, wanted, reading.file_options()) as table:
        rows, written = (
            table.with_targets([target]).whole(wanted, known),
            pd.concat(table.verbatim()),
        )
        readings = with_limits(rows[target], rows.pop(side_of(target)).to_numpy()).rename(target)
        with explained(data):
            found = inverse.invert(estimator, readings, name, rows, coverage)
        added = found.add_prefix(f"{name}_").reindex(written.index)
        kept = make_room(table.names, list(added))
        answered = pd.concat([written.set_axis(kept, axis=1), added], axis=1)
        unchanged = kept if table.raw.separator else ()
        write_table([answered], output, unchanged, table.conventions.numbers_in_text)
    remember(output)
    tell(f"Solved {len(found):,} rows, of which {sum(found['note'] != ''):,} have a note.")
    if plot:
        from sbnn import plots

        points = None
        if standards:
            with open_table(standards, [name, target], reading.file_options()) as table:
                points = table.whole([name, target], known)
        picture = plots.plot_inversion(estimator, readings, name, rows, points, coverage)
        plots.save_picture(picture, plot)
