from sbnn.cli.options import Data, ModelIn, ModelOut, Reading, Text, option, protect
from sbnn.cli.output import say
from sbnn.errors import InputError
from sbnn.limits import UPDATE_ROWS


def command(
    model: ModelIn,
    data: Data,
    output: ModelOut,
    reading: Reading,
    y_std: Text = option("Each row's known measurement error.", "COLUMN"),
    groups: Text = option("Rows that share a value are held out together.", "COLUMN"),
) -> None:
    """Take new rows into a model, in a fraction of a fit's time."""
    import pandas as pd

    from sbnn import load
    from sbnn.tables.labelled import with_target
    from sbnn.tables.reading import open_table
    from sbnn.tables.spelling import Spelling

    protect(output, data)
    estimator, rows = load(model), pd.DataFrame()
    schema, target = estimator.model_.schema, estimator.model_.summary.target
    roles = {groups: "label", y_std: "number", target: "number"}
    known = {name: Spelling(kind) for name, kind in roles.items() if name}
    names = list(dict.fromkeys([*(column.name for column in schema.columns), *known]))
    with open_table(data, names, reading.file_options()) as table:
        for frame in with_target(table, names, known | schema.expected_spellings, target):
            if len(rows := pd.concat([rows, frame])) > UPDATE_ROWS:
                raise InputError(f"{data} has over {UPDATE_ROWS:,} rows, the limit. Fit anew.")
    inputs = rows.reindex(columns=schema.names)
    estimator.update(inputs, rows[target], y_std=rows.get(y_std), groups=rows.get(groups))
    estimator.save(output)
    say(f"Took in {len(rows):,} rows, and saved {output}.")
