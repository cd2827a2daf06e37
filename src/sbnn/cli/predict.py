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

    from sbnn import load
    from sbnn.model.answers import SUFFIXES, answer_columns
    from sbnn.tables.labelled import renamed_frames
    from sbnn.tables.reading import explained, open_table
    from sbnn.tables.writing import check_output, inert, write_table

    check_coverage(coverage)
    check_output(output)
    protect(output, model, data)
    fitted = load(model).model_
    schema, target = fitted.schema, inert(fitted.summary.target)
    names, counts = [column.name for column in schema.columns], {"rows": 0, "flagged": 0}

    def answered(verbatim: pd.DataFrame, typed: pd.DataFrame) -> pd.DataFrame:
        with explained(data):
            cells = schema.cells_of_typed(typed)
        predictive, novelty = fitted.predictive(cells), fitted.novelty.score(cells)
        notes = [note and inert(note) for note in fitted.novelty.notes(typed, cells, novelty)]
        counts["rows"] += len(notes)
        counts["flagged"] += sum(map(bool, notes))
        interval = fitted.interval(predictive, coverage)
        answers = answer_columns(target, predictive, interval, novelty, notes)
        return pd.concat([verbatim, pd.DataFrame(answers, verbatim.index)], axis=1)

    with open_table(data, names, reading.file_options()) as table:
        kept = _make_room(table.names, [f"{target}_{suffix}" for suffix in SUFFIXES])
        verbatim = (chunk.set_axis(list(kept.values()), axis=1) for chunk in table.verbatim())
        typed = renamed_frames(table, names, schema.expected_spellings)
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
