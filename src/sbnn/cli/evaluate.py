from pathlib import Path
from typing import Any

from sbnn.cli.options import (
    Columns,
    Files,
    Json,
    Measurements,
    Modelling,
    Overwrite,
    Reading,
    option,
)
from sbnn.cli.output import print_json, say, score_lines, tell
from sbnn.cli.replacing import is_report, protect


def command(
    data: Files,
    columns: Columns,
    *,
    report: Path | None = option("Also write a page with pictures.", "FILE.html"),
    folds: int = option("How many folds.", default=5, min=2),
    measurements: Measurements,
    modelling: Modelling,
    reading: Reading,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Cross-validate beside baselines, and test extrapolation.

    The baselines are a constant, a linear model and gradient boosting.
    """
    from sbnn.evaluation.comparison import evaluate_source
    from sbnn.reading.labelled import file_source

    protect(report, is_report, data, overwrite)
    with file_source(
        data, columns.roles(measurements, modelling), reading.file_options()
    ) as source:
        found = evaluate_source(
            source, modelling.estimator(source), folds, modelling.time, True, modelling.seed
        )
    scores = _nested(found.scores)
    edge = None if found.extrapolation is None else _nested(found.extrapolation)
    if as_json:
        figures = {"scheme": found.scheme, "scores": scores, "edge_column": found.edge_column}
        print_json(figures | {"extrapolation": edge, "verdict": found.verdict})
    else:
        edge_lines = ["", *score_lines(f"highest 15% of {found.edge_column}", edge)] if edge else []
        for line in (*found.verdict, "", *score_lines(found.scheme, scores), *edge_lines):
            say(line)
    if report:
        found.write_report(report)
        tell(f"Wrote {report}.")


def _nested(table: Any) -> dict[str, Any]:
    """The scores as a dict by method or, with several targets, by target and then by method."""
    if table.index.nlevels == 1:
        return table.to_dict("index")
    return {target: _nested(table.loc[target]) for target in table.index.unique(0)}
