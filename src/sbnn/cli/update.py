from sbnn.cli.options import Data, ModelIn, ModelOut, Reading, protect
from sbnn.cli.output import say


def command(model: ModelIn, data: Data, output: ModelOut, reading: Reading) -> None:
    """Take new rows into a model, without training again."""
    import pandas as pd

    from sbnn import limits, load
    from sbnn.errors import InputError
    from sbnn.tables.labelled import with_target
    from sbnn.tables.reading import open_table
    from sbnn.tables.spelling import Spelling

    protect(output, data)
    estimator = load(model)
    schema, target = estimator._fitted.schema, estimator._fitted.summary.target
    names, frames = [*(column.name for column in schema.columns), target], []
    with open_table(data, names, reading.file_options()) as table:
        for frame in with_target(
            table, names, {target: Spelling("number")} | schema.expected_spellings, target
        ):
            frames.append(frame)
            if sum(map(len, frames)) > limits.UPDATE_ROWS:
                raise InputError(
                    f"{data} has over {limits.UPDATE_ROWS:,} rows, the limit. Make a new fit."
                )
    rows = pd.concat(frames)
    estimator.update(rows.reindex(columns=schema.names), rows[target]).save(output)
    say(f"Took in {len(rows):,} rows, and saved {output}.")
