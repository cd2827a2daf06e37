from typing import Any

from sbnn.cli.options import Coverage, Data, ModelIn, Reading, TableOut, protect
from sbnn.cli.output import tell
from sbnn.errors import check_coverage, warn


def command(
    model: ModelIn, data: Data, reading: Reading, output: TableOut = None, coverage: Coverage = 0.9
) -> None:
    """Predict the rows of a table.

    Writes each row with its prediction, its interval, and a note where the model doesn't know.
    """
    import pandas as pd

    from sbnn.loading import load_estimator
    from sbnn.model.answers import answers
    from sbnn.tables.reading import explained, open_table
    from sbnn.tables.writing import check_output, write_table

    check_coverage(coverage)
    check_output(output)
    protect(output, model, data)
    joint = load_estimator(model).joint_
    schema, counts = joint.schema, {"rows": 0, "flagged": 0}

    def added(typed: pd.DataFrame, cells: Any) -> dict[str, Any]:
        each = [answers(target, typed, cells, coverage) for target in joint.models]
        counts["rows"] += len(cells)
        counts["flagged"] += sum(
            map(any, zip(*(list(own.values())[-1] for own in each), strict=True))
        )
        columns: dict[str, Any] = {}
        for at, own in enumerate(each, 1):
            # Targets such as `x` and `x_noise` would both give an `x_noise_std`.
            columns |= {f"{name}_{at}" if name in columns else name: own[name] for name in own}
        return columns

    def answered(verbatim: pd.DataFrame, typed: pd.DataFrame) -> pd.DataFrame:
        with explained(data):
            cells = schema.cells_of_typed(typed)
        return pd.concat([verbatim, pd.DataFrame(added(typed, cells), verbatim.index)], axis=1)

    with open_table(data, schema.inputs, reading.file_options()) as table:
        kept = _make_room(table.names, list(added(pd.DataFrame(), schema.typical[:0])))
        verbatim = (chunk.set_axis(list(kept.values()), axis=1) for chunk in table.verbatim())
        typed = table.renamed(schema.readable(table.names), schema.expected_spellings)
        types = {kept[name]: kind for name, kind in table.raw.types.items()}
        write_table(map(answered, verbatim, typed), output, types)
    rows, flagged = counts.values()
    tell(f"Predicted {rows:,} rows, and flagged {flagged:,} as unlike the training rows.")


def _make_room(names: list[str], added: list[str]) -> dict[str, str]:
    """Each input column's name in the output: its own, unless one of the `added` takes that."""
    kept = {}
    for name in names:
        kept[name] = name
        while kept[name] in added or (kept[name] != name and kept[name] in names):
            kept[name] += "_input"
        if kept[name] != name:
            warn(f"Column {name!r} is written as {kept[name]!r}: a prediction takes its name.")
    return kept
