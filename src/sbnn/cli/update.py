from sbnn.cli.forecasts import read_for
from sbnn.cli.options import Data, Measurements, ModelIn, ModelOut, Overwrite, Reading, option
from sbnn.cli.output import say
from sbnn.cli.replacing import is_model, protect
from sbnn.errors import InputError


def command(
    model: ModelIn,
    data: Data,
    output: ModelOut,
    measurements: Measurements,
    reading: Reading,
    drop_rows: bool = option("Store no rows, even if the model's file holds some.", None, False),
    overwrite: Overwrite = False,
) -> None:
    """Take new rows into a model, in a fraction of a fit's time."""
    from sbnn.loading import load
    from sbnn.reading.labelled import labelled_rows
    from sbnn.reading.table import explained, open_table
    from sbnn.rows import join

    protect(output, is_model, [data], overwrite)
    estimator, facts = load(model), measurements.facts()
    if not hasattr(estimator, "joint_"):
        if drop_rows or any(facts):
            raise InputError(
                "A forecaster keeps its rows, and takes no --drop-rows, --y-std, --groups, "
                "--sample-weight or --censored."
            )
        later = read_for(estimator, data, True, reading)
        with explained(data):
            history = estimator.update(later).fitted_.history
        estimator.save(output)
        end = history.when(history.times.max())
        return say(f"Took in {len(later):,} rows, and saved {output}. It now ends at {end}.")
    if drop_rows:
        estimator.set_params(keep_rows=False)
    schema, summaries = estimator.joint_.schema, [each.summary for each in estimator.joint_.models]
    targets = [each.target for each in summaries]
    given = {name: column for name, column in vars(measurements).items() if column}
    if summaries[0].classes and (facts.y_std or facts.censored):
        raise InputError("A classifier takes no --y-std and no --censored.")
    with open_table(data, [*schema.inputs, *targets], reading.file_options()) as table:
        inputs = schema.readable(table.names)
        classes, spellings = summaries[0].classes, schema.expected_spellings
        rows = join(list(labelled_rows(table, inputs, targets, facts, classes, spellings)))
    with explained(data):
        estimator.update(rows, None, **given)
    estimator.save(output)
    held = " It holds training rows; --drop-rows leaves them out." * estimator.keep_rows
    return say(f"Took in {rows.size:,} rows, and saved {output}.{held}")
