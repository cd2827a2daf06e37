from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from sbnn.cli.forecasts import Ahead, read_for, write_forecast
from sbnn.cli.options import (
    Coverage,
    ModelIn,
    Names,
    Overwrite,
    Reading,
    TableOut,
    option,
    parse_bounds,
)
from sbnn.cli.output import tell
from sbnn.cli.replacing import is_predictions, protect, remember
from sbnn.errors import InputError, check_coverage, listed, warn

if TYPE_CHECKING:
    from sbnn.model.joint import Joint

_DATA = "A CSV, TSV, Parquet or xlsx file; - for a pipe. For a forecaster, the future table."


def command(
    model: ModelIn,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help=_DATA)] = None,
    *,
    ahead: Ahead,
    reading: Reading,
    output: TableOut = None,
    coverage: Coverage = 0.9,
    spec: Names = option("Add the chance of lying within these limits.", "[TARGET=]LOW,HIGH"),
    tolerance: Names = option("For --spec: an input's scatter. Repeatable.", "COLUMN=SD"),
    rest_unknown: bool = option("Take the inputs that the table lacks as gaps.", None, False),
    overwrite: Overwrite = False,
) -> None:
    """Predict the rows of a table, or the next steps of a saved forecaster.

    Writes each row with its prediction, its interval, and a note where the model doesn't know.
    """
    from sbnn.estimators import Estimator
    from sbnn.loading import load
    from sbnn.questions.predicting import TableWriter
    from sbnn.reading.table import open_table

    check_coverage(coverage)
    if not isinstance(fitted := load(model), Estimator):
        if spec or tolerance or rest_unknown or (data and ahead.future):
            raise InputError(
                "A forecaster takes one future table, and no --spec, --tolerance or --rest-unknown."
            )
        ahead.checked(output, [model, *filter(None, [data])], overwrite)
        plan = data or ahead.future
        future = plan and read_for(fitted, plan, False, reading)
        return tell(write_forecast(fitted, ahead, future, coverage, output)["description"][-1])
    for flag in (name for name, value in vars(ahead).items() if value):
        raise InputError(f"--{flag.replace('_', '-')} is for a forecaster, and {model} is not one.")
    if data is None:
        raise InputError("Name the table to predict, after the model.")
    protect(output, is_predictions, [model, data], overwrite)
    if tolerance and not spec:
        raise InputError("--tolerance is for the chance of meeting a --spec, and there is none.")
    joint = fitted.joint_
    specs, tolerances = (
        dict(_spec(joint, text) for text in spec or ()),
        map(_tolerance, tolerance or ()),
    )
    writer = TableWriter(joint, coverage, specs, dict(tolerances))
    with open_table(data, joint.schema.inputs, reading.file_options()) as table:
        writer.unknown = _unknown(joint, data, table.names, rest_unknown)
        writer.write(table, output)
    remember(output)
    rows, flagged = writer.rows, writer.flagged
    return tell(f"Predicted {rows:,} rows, and flagged {flagged:,} as unlike the training rows.")


def _unknown(joint: "Joint", data: Path, names: list[str], allowed: bool) -> list[str]:
    """The inputs that the table lacks, to be read as gaps if that is `allowed`. A table that lacks
    them all gives none, and is refused when it is read."""
    from sbnn.parsing.frames import loose

    inputs, present = joint.schema.readable(names), set(map(loose, names))
    absent = [name for name in inputs if loose(name) not in present]
    if len(absent) in (0, len(inputs)):
        return []
    if not allowed:
        raise InputError(
            f"{data}: Missing column {listed(absent)}. The table has {listed(names, 30)}. To take "
            "what it lacks as unknown, give --rest-unknown."
        )
    warn(f"{len(absent)} of {len(inputs)} inputs are taken as unknown: {listed(absent)}.")
    return absent


def _spec(joint: "Joint", text: str) -> tuple[int, tuple[float, float]]:
    from sbnn.parsing.frames import find_columns

    (target, _, ends), names = (
        text.rpartition("="),
        [model.summary.target for model in joint.models],
    )
    if names[1:] and not target:
        raise InputError(
            f"The model has several targets. Name one, as in --spec {names[0]}={ends}."
        )
    low, high = parse_bounds(ends, "--spec")
    limits = -float("inf") if low is None else low, float("inf") if high is None else high
    return names.index(find_columns([target], names)[0]) if target else 0, limits


def _tolerance(text: str) -> tuple[str, float]:
    column, _, deviation = text.rpartition("=")
    try:
        return column.strip(), float(deviation if column else "")
    except ValueError as error:
        raise InputError(f"--tolerance takes COLUMN=SD, such as heat=1.5, not {text!r}.") from error
