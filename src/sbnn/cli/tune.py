from sbnn.cli.describing import describe, print_description
from sbnn.cli.options import (
    Columns,
    Files,
    Json,
    Measurements,
    Modelling,
    ModelOut,
    Overwrite,
    Reading,
    option,
)
from sbnn.cli.output import print_json, print_table, say, tell
from sbnn.cli.replacing import is_model, protect
from sbnn.errors import InputError


def command(
    data: Files,
    columns: Columns,
    output: ModelOut,
    *,
    trials: int = option("How many KL weights to try, a fit for each.", default=12, min=1),
    measurements: Measurements,
    modelling: Modelling,
    reading: Reading,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Choose the KL weight by Bayesian optimisation, then fit.

    It maximises the held-out log-likelihood.
    """
    from sbnn.evaluation.tuning import tune_source
    from sbnn.reading.labelled import file_source

    protect(output, is_model, data, overwrite)
    if modelling.kl_weight is not None:
        raise InputError("tune chooses --kl-weight itself. To set it, use sbnn fit.")
    with file_source(
        data, columns.roles(measurements, modelling), reading.file_options()
    ) as source:
        found = tune_source(source, modelling.estimator(source), trials, True, modelling.seed)
    found.model.save(output)
    facts, papers = describe(found.model), found.trials.iloc[0]
    if as_json:
        tried = found.trials.to_dict("records")
        print_json(facts | {"kl_weight": found.kl_weight, "trials": tried})
    else:
        print_description(facts)
        say()
        print_table(["λ", "held-out LL"], found.trials.sort_values("kl_weight").to_numpy().tolist())
        best = f"Best λ: {found.kl_weight:.3g}, with LL {found.trials['ll'].max():.3f}."
        say(f"{best} The paper's {papers.kl_weight:g} has {papers.ll:.3f}.")
    tell(f"Saved {output}.")
