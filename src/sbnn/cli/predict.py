from typing import TYPE_CHECKING

from sbnn.cli.options import (
    Coverage,
    Data,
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
from sbnn.errors import InputError, check_coverage

if TYPE_CHECKING:
    from sbnn.model.joint import Joint


def command(
    model: ModelIn,
    data: Data,
    reading: Reading,
    output: TableOut = None,
    coverage: Coverage = 0.9,
    spec: Names = option("Add the chance of lying within these limits.", "[TARGET=]LOW,HIGH"),
    tolerance: Names = option("For --spec: an input's scatter. Repeatable.", "COLUMN=SD"),
    overwrite: Overwrite = False,
) -> None:
    """Predict the rows of a table.

    Writes each row with its prediction, its interval, and a note where the model doesn't know.
    """
    from sbnn.loading import load_estimator
    from sbnn.questions.predicting import TableWriter
    from sbnn.reading.table import open_table

    check_coverage(coverage)
    protect(output, is_predictions, [model, data], overwrite)
    if tolerance and not spec:
        raise InputError("--tolerance is for the chance of meeting a --spec, and there is none.")
    joint = load_estimator(model).joint_
    specs, tolerances = (
        dict(_spec(joint, text) for text in spec or ()),
        map(_tolerance, tolerance or ()),
    )
    writer = TableWriter(joint, coverage, specs, dict(tolerances))
    with open_table(data, joint.schema.inputs, reading.file_options()) as table:
        writer.write(table, output)
    remember(output)
    rows, flagged = writer.rows, writer.flagged
    tell(f"Predicted {rows:,} rows, and flagged {flagged:,} as unlike the training rows.")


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
