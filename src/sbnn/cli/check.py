import typer

from sbnn.cli.options import Data, Json, ModelIn, Reading, option
from sbnn.cli.output import print_json, print_table, say

_NO_LONGER_HOLDS = 3


def command(
    model: ModelIn,
    data: Data,
    *,
    by: str | None = option("Also check each of its values; of dates, each month.", "COLUMN"),
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Say whether a model still holds, on new rows with their outcomes.

    Exits with 3 if it does not.
    """
    import pandas as pd

    from sbnn.encoding.source import NO_FACTS
    from sbnn.loading import load_estimator
    from sbnn.questions import checking
    from sbnn.reading.labelled import labelled_rows
    from sbnn.reading.table import explained, open_table

    joint, lines = load_estimator(model).joint_, []
    schema, classes = joint.schema, joint.models[0].summary.classes
    targets = [model.summary.target for model in joint.models]
    with open_table(data, [*schema.inputs, *targets], reading.file_options()) as table:
        segments = table.whole(table.find([by]), {}).iloc[:, 0] if by else None
        inputs, known = schema.readable(table.names), schema.expected_spellings
        for rows in labelled_rows(table, inputs, targets, NO_FACTS, classes, known):
            parts = None if segments is None else checking.parts_of(segments[rows.x.index])
            with explained(data):
                lines.append(checking.scored(joint, rows, parts))
    holds, sentences = checking.verdict(scores := pd.concat(lines))
    overall = [checking.summarised(scores.assign(part=checking.ALL))] * bool(by)
    figures = pd.concat([*overall, checking.summarised(scores)]).reset_index()
    if as_json:
        print_json({"holds": holds, "verdict": sentences, "figures": figures.to_dict("records")})
    else:
        figures[["coverage", "novel"]] = figures[["coverage", "novel"]].map("{:.1%}".format)
        print_table(["target", by or "", *figures.columns[2:]], figures.itertuples(index=False))
        for sentence in ("", *sentences):
            say(sentence)
    raise typer.Exit(0 if holds else _NO_LONGER_HOLDS)
