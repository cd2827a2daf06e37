"""What `fit`, `tune` and `inspect` say of a model."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from sbnn.cli.output import print_table, say, score_lines
from sbnn.errors import listed

if TYPE_CHECKING:
    from sbnn.encoding.schema import Schema
    from sbnn.estimators import Estimator
    from sbnn.model.model import Model

_MOST_COLUMNS_SHOWN = 80
_ORDERS = {"dmy": "day first", "mdy": "month first", "ms": "minutes:seconds, as hours"}
_KINDS = {
    "binary": "a binary outcome",
    "count": "a count",
    "gamma": "a positive amount, with a gamma likelihood",
    "hurdle": "zero or an amount, with a hurdle likelihood",
}
_PARAMETERS = {
    "parameters": "The parameters for {}, with 90% intervals:",
    "between_groups": "The ranges that hold 90% of groups:",
    "by_group": "Each group's own parameters:",
}


def describe(estimator: "Estimator") -> dict[str, Any]:
    """The facts of the table and of the first target. `targets` has those of every target."""
    joint = estimator.joint_
    targets, summary = list(map(_target, joint.models)), joint.models[0].summary
    return targets[0] | {
        "rows": summary.rows,
        "updated_rows": summary.updated_rows,
        "columns": [_column(joint.schema, name) for name in joint.schema.names],
        "devices": summary.devices,
        "targets": targets,
        "error_correlation": joint.correlation.tolist(),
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
    say()
    for own in facts["targets"]:
        say(f"Target: {own['target']}, {_kind(own)}")
    say(f"Rows: {facts['rows']:,}{updates}")
    say(f"Devices: {facts['devices']}")
    say()
    scores = {fact["target"]: fact["scores"] for fact in facts["targets"]}
    if not facts["scores"]:
        say("The paper's recipe holds no rows out. For scores, run sbnn evaluate --recipe paper.")
    elif len(scores) == 1:
        print("\n".join(score_lines("", {"out of fold": facts["scores"]})))
    else:
        print("\n".join(score_lines("out of fold", scores)))
    for own in facts["targets"]:
        _print_parameters(own)


def _target(model: "Model") -> dict[str, Any]:
    summary, likelihood = model.summary, model.noise.likelihood
    return {
        "target": summary.target,
        "classes": summary.classes,
        "prior": repr(summary.prior),
        "log_scale": bool(model.link.knee),
        "likelihood": likelihood.kind,
        "never_negative": bool(likelihood.additive and model.link.lower == 0),
        "censored_rows": summary.censored_rows,
        "conformal": model.conformal is not None,
        "scores": summary.scores and asdict(summary.scores),
    } | _of_formula(summary.prior)


def _of_formula(prior: Any) -> dict[str, Any]:
    if not getattr(prior, "estimate", None):
        return {}
    tables = {name: getattr(prior, name) for name in _PARAMETERS}
    facts = {
        n: own.reset_index().to_dict("records") for n, own in tables.items() if own is not None
    }
    facts["parameter_correlation"] = prior.correlation.to_numpy().tolist()
    return facts | ({"departs": prior.departs} if prior.departure else {})


def _print_parameters(own: dict[str, Any]) -> None:
    for name, title in _PARAMETERS.items():
        if name in own:
            say()
            say(title.format(own["target"]))
            print_table(list(own[name][0]), (list(row.values()) for row in own[name]))
    if "departs" in own:
        verb = "ask" if own["departs"] else "do not ask"
        say(f"The rows {verb} for a departure from the formula.")


def _kind(own: dict[str, Any]) -> str:
    if own["classes"]:
        return f"with {len(own['classes'])} classes: {listed(own['classes'])}"
    noise = "on a log scale, " * own["log_scale"] + f"with {own['likelihood']} noise"
    censored = f"; {own['censored_rows']:,} rows are censored" * bool(own["censored_rows"])
    return (
        _KINDS.get(own["likelihood"], noise) + ", never below 0" * own["never_negative"] + censored
    )


def _column(schema: "Schema", name: str) -> dict[str, Any]:
    column = schema.inputs.get(name)
    if column is None:
        return {"name": name, "kind": "left out", "gaps": None, "values": "empty, or an identifier"}
    spelling = schema.expected_spellings[name]
    unit = "percentages, as fractions" if spelling.unit == "%" else spelling.unit
    comma = "decimal comma" * (spelling.decimal == ",")
    notes = list(filter(None, (unit, comma, _ORDERS.get(spelling.order))))
    values = column.describe() + (f" ({', '.join(notes)})" if notes else "")
    return {"name": name, "kind": column.kind, "gaps": column.gaps, "values": values}
