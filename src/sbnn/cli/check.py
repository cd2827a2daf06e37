from typing import Any

import typer

from sbnn.cli.options import Data, Json, ModelIn, Names, Reading, option
from sbnn.cli.output import print_json, print_table, say

_NO_LONGER_HOLDS = 3


def command(
    model: ModelIn,
    data: Data,
    *,
    by: Names = option("Also check by this column, or by 'prediction'. Repeatable.", "COLUMN"),
    reading: Reading,
    as_json: Json = False,
) -> None:
    """Say whether a model still holds, on new rows with their outcomes.

    Exits with 3 if it does not.
    """
    import pandas as pd

    from sbnn.encoding.source import NO_FACTS
    from sbnn.loading import load_estimator
    from sbnn.parsing.frames import loose
    from sbnn.questions import checking
    from sbnn.questions.segments import is_continuous
    from sbnn.reading.labelled import labelled_rows
    from sbnn.reading.table import explained, open_table

    joint, lines = load_estimator(model).joint_, []
    schema, classes = joint.schema, joint.models[0].summary.classes
    targets = [model.summary.target for model in joint.models]
    with open_table(data, [*schema.inputs, *targets], reading.file_options()) as table:
        ours = checking.PREDICTION not in map(loose, table.names)
        names = list(dict.fromkeys(table.split(by or ())))
        read = [name for name in names if not (ours and name == checking.PREDICTION)]
        labels = pd.concat(table.labels(read)) if read else pd.DataFrame()
        for name, values in table.whole(read, {}).items() if read else ():
            if values.dtype.kind == "M" or is_continuous(values):
                labels[name] = values
        labels = labels.reindex(columns=names)
        inputs, known = schema.readable(table.names), schema.expected_spellings
        for rows in labelled_rows(table, inputs, targets, NO_FACTS, classes, known):
            with explained(data):
                lines.append(checking.scored(joint, rows))
    scores = pd.concat(lines)
    holds, sentences = checking.verdict(parted := checking.parted(scores, labels, ours))
    each = [checking.parted(scores, pd.DataFrame())] * bool(by) + [parted]
    figures = pd.concat(_labelled(checking.summarised(own)) for own in each)
    if as_json:
        print_json({"holds": holds, "verdict": sentences, "figures": figures.to_dict("records")})
    else:
        shares = ["coverage", "novel"]
        figures[shares] = figures[shares].map("{:.1%}".format)
        print_table(
            ["target", ", ".join(names), *figures.columns[2:]], figures.itertuples(index=False)
        )
        for sentence in ("", *sentences):
            say(sentence)
    raise typer.Exit(0 if holds else _NO_LONGER_HOLDS)


def _labelled(figures: Any) -> Any:
    """Put two columns first: the target, and one label for the subset of rows."""
    targets = figures.index.get_level_values(0)
    parts = [", ".join(map(str, key[1:])) if key[2:] else key[1] for key in figures.index]
    return figures.assign(target=targets, part=parts)[["target", "part", *figures]]
