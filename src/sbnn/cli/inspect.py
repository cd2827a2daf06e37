from sbnn.cli.describing import describe, print_description
from sbnn.cli.options import Json, ModelIn
from sbnn.cli.output import print_json, say


def command(model: ModelIn, as_json: Json = False) -> None:
    """Show a model's columns, prior, scores and format version."""
    from sbnn.loading import load_estimator
    from sbnn.storage.model_file import format_version

    facts = describe(load_estimator(model))
    facts["format_version"] = format_version(model)
    if as_json:
        return print_json(facts)
    print_description(facts)
    say()
    for own in facts["targets"]:
        say(f"Prior{(' of ' + own['target']) * bool(facts['targets'][1:])}: {own['prior']}")
    say(f"Intervals: {'split-conformal' if facts['conformal'] else 'from the posterior'}")
    return say(f"Format version: {facts['format_version']}")
