from typing import Any

from sbnn.cli.describing import describe, print_description
from sbnn.cli.options import Json, ModelIn
from sbnn.cli.output import print_json, print_table, say


def command(model: ModelIn, as_json: Json = False) -> None:
    """Show a model's columns, prior, scores and format version."""
    from sbnn.estimators import Estimator
    from sbnn.loading import load
    from sbnn.storage.model_file import format_version

    if not isinstance(fitted := load(model), Estimator):
        facts = _of_forecaster(fitted) | {"format_version": format_version(model)}
        return print_json(facts) if as_json else print_table(["forecaster", ""], facts.items())
    facts = describe(fitted)
    facts["format_version"] = format_version(model)
    if as_json:
        return print_json(facts)
    print_description(facts)
    say()
    for own in facts["targets"]:
        say(f"Prior{(' of ' + own['target']) * bool(facts['targets'][1:])}: {own['prior']}")
    say(f"Intervals: {'split-conformal' if facts['conformal'] else 'from the posterior'}")
    return say(f"Format version: {facts['format_version']}")


def _of_forecaster(forecaster: Any) -> dict[str, Any]:
    history, model, _ = forecaster.fitted_
    settings = forecaster.get_params()
    return {name: value for name, value in settings.items() if value not in (None, [])} | {
        "series": len(history),
        "rows": len(history.y),
        "first": history.when(history.times.min()),
        "last": history.when(history.times.max()),
        "step": history.timeline.step,
        "seasons": [round(float(season.period), 2) for season in model.seasons],
    }
