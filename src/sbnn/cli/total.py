from sbnn.cli.options import (
    Coverage,
    Data,
    ModelIn,
    Names,
    Overwrite,
    Reading,
    TableOut,
    Text,
    option,
)
from sbnn.cli.replacing import is_untouched, protect, remember


def command(
    model: ModelIn,
    data: Data,
    *,
    by: Names = option("A total for each value of this column. Repeatable.", "COLUMN"),
    groups: Text = option("Rows with the same value in this column share an effect.", "COLUMN"),
    output: TableOut = None,
    coverage: Coverage = 0.9,
    reading: Reading,
    overwrite: Overwrite = False,
) -> None:
    """Add up the predictions for a table's rows, with an interval for the sum."""
    from collections.abc import Iterator
    from itertools import repeat

    import pandas as pd

    from sbnn.loading import load_estimator
    from sbnn.questions.totals import Piece, total_of
    from sbnn.reading.table import explained, open_table
    from sbnn.reading.writing import write_table

    protect(output, is_untouched, [model, data], overwrite)
    schema = (joint := load_estimator(model).joint_).schema
    with open_table(data, schema.inputs, reading.file_options()) as table:
        names = list(dict.fromkeys(table.find(table.split(by or ()))))

        def pieces() -> Iterator[Piece]:
            inputs = table.frames(schema.readable(table.names), schema.expected_spellings)
            labels = table.labels(names) if names else repeat(pd.DataFrame())
            units = table.labels([groups]) if groups else repeat(None)
            for typed, own, shared in zip(inputs, labels, units, strict=False):
                with explained(data):
                    cells = schema.cells_of_typed(typed)
                yield cells, own, shared

        totals = total_of(joint, pieces(), coverage)
    summary = joint.models[0].summary
    first = [summary.target] if summary.classes else ["target"] * bool(joint.models[1:])
    keys = [f"{name}_input" if name in (*totals, *first) else name for name in names]
    write_table(
        totals.rename_axis([*first, *keys] or [None]).reset_index(drop=not first + keys), output
    )
    remember(output)
