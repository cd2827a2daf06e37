from sbnn.cli.options import Data, Measurements, ModelIn, ModelOut, Reading, protect
from sbnn.cli.output import say
from sbnn.errors import InputError
from sbnn.limits import UPDATE_ROWS


def command(
    model: ModelIn, data: Data, output: ModelOut, measurements: Measurements, reading: Reading
) -> None:
    """Take new rows into a model, in a fraction of a fit's time."""
    from sbnn.loading import load_estimator
    from sbnn.reading.labelled import labelled_rows
    from sbnn.reading.table import explained, open_table
    from sbnn.rows import join

    protect(output, data)
    estimator, facts, parts = load_estimator(model), measurements.facts(), []
    schema, summaries = estimator.joint_.schema, [each.summary for each in estimator.joint_.models]
    targets = [each.target for each in summaries]
    given = {name: column for name, column in vars(measurements).items() if column}
    if summaries[0].classes and (facts.y_std or facts.censored):
        raise InputError("A classifier takes no --y-std and no --censored.")
    with open_table(data, [*schema.inputs, *targets], reading.file_options()) as table:
        inputs = schema.readable(table.names)
        for rows in labelled_rows(
            table, inputs, targets, facts, summaries[0].classes, schema.expected_spellings
        ):
            parts.append(rows)
            if sum(part.size for part in parts) > UPDATE_ROWS:
                raise InputError(f"{data} has over {UPDATE_ROWS:,} rows, the limit. Fit anew.")
    with explained(data):
        estimator.update(rows := join(parts), None, **given)
    estimator.save(output)
    say(f"Took in {rows.size:,} rows, and saved {output}.")
