"""What `fit`, `tune` and `inspect` say of a model."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from sbnn.cli.output import print_table, say, score_lines

if TYPE_CHECKING:
    from sbnn import SBNNRegressor
    from sbnn.tables.schema import Schema

_MOST_COLUMNS_SHOWN = 80
_ORDERS = {"dmy": "day first", "mdy": "month first"}


def describe(estimator: "SBNNRegressor") -> dict[str, Any]:
    model = estimator.model_
    return {
        "target": model.summary.target,
        "rows": model.summary.rows,
        "updated_rows": model.summary.updated_rows,
        "columns": [_column(model.schema, name) for name in model.schema.names],
        "prior": repr(estimator.prior_),
        "log_scale": bool(model.link.knee),
        "likelihood": estimator.likelihood_,
        "conformal": model.conformal is not None,
        "devices": model.summary.devices,
        "scores": estimator.scores_ and asdict(estimator.scores_),
    }


def print_description(facts: dict[str, Any]) -> None:
    columns = facts["columns"]
    # In a wide table the columns that are not plain numbers are the ones to check.
    ranked = sorted(range(len(columns)), key=lambda at: columns[at]["kind"] == "number")
    shown = [list(columns[at].values()) for at in sorted(ranked[:_MOST_COLUMNS_SHOWN])]
    print_table(["column", "read as", "gaps", "values"], shown)
    if len(columns) > len(shown):
        say(f"and {len(columns) - len(shown):,} more; --json lists them all")
    updates = f", and {facts['updated_rows']:,} more by updates" if facts["updated_rows"] else ""
    scale = ", on a log scale" if facts["log_scale"] else ""
    say()
    say(f"Target: {facts['target']}{scale}, with {facts['likelihood']} noise")
    say(f"Rows: {facts['rows']:,}{updates}")
    say(f"Devices: {facts['devices']}")
    say()
    if facts["scores"]:
        print("\n".join(score_lines("", {"out of fold": facts["scores"]})))
    else:
        say("The paper's recipe holds no rows out. For scores, run sbnn evaluate --recipe paper.")


def _column(schema: "Schema", name: str) -> dict[str, Any]:
    column = next((each for each in schema.columns if each.name == name), None)
    if column is None:
        return {"name": name, "kind": "left out", "gaps": None, "values": "empty, or an identifier"}
    spelling = schema.expected_spellings[name]
    unit = "percentages, as fractions" if spelling.unit == "%" else spelling.unit
    comma = "decimal comma" * (spelling.decimal == ",")
    notes = list(filter(None, (unit, comma, _ORDERS.get(spelling.order))))
    values = column.describe() + (f" ({', '.join(notes)})" if notes else "")
    return {"name": name, "kind": column.kind, "gaps": column.gaps, "values": values}
