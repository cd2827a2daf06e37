"""From a problem to a fit. An update is the same call with a start."""

from dataclasses import replace
from importlib import import_module

from sbnn import limits
from sbnn.distillation.distil import compact
from sbnn.errors import InputError
from sbnn.model.joint import Fit, Joint
from sbnn.numerics.chunks import slices
from sbnn.priors import Formula, Simulator
from sbnn.problem import Problem
from sbnn.processes.linear import LastLayer
from sbnn.recipes import updating
from sbnn.settings import Report
from sbnn.training import devices


def fit(problem: Problem, report: Report, start: Fit | None = None) -> Fit:
    if start.joint.models[0].layers(LastLayer) if start else problem.settings.network:
        # Imported only when needed, since it imports JAX.
        from sbnn.recipes import own

        if start is None:
            return Fit(own.fit(_admitted(problem), report))
        return Fit(own.update(start.joint, problem.new_rows(start.joint)[0]))
    if start is None:
        exact = exact_posterior(problem, report)
        report("Making the model compact", 0)
        return Fit(compact(exact, problem.settings), exact)

    settings, (rows, labels) = problem.settings, problem.new_rows(start.joint)
    if start.exact and rows.size <= updating.room_in(start.exact):
        exact = updating.update(start.exact, rows, labels, settings)
        return Fit(compact(exact, settings, start.joint), exact)
    if start.exact and settings.keep_rows:
        raise InputError(
            f"Updates that keep their rows are past their limit of {limits.UPDATE_ROWS:,}. "
            "Fit anew, or let the rows go with keep_rows=False or --drop-rows."
        )
    if isinstance(start.joint.models[0].summary.prior, Formula):
        raise InputError(
            "A formula's parameters are updated on all the rows, which this model no longer has. "
            "Fit anew, or save the model with keep_rows=True or --keep-rows."
        )
    # Without the old rows, the old posterior is the prior.
    joint = compact(start.joint, settings)
    for batch in slices(rows.size, updating.room_in(joint)):
        conditioned = updating.update(joint, rows.take(batch), labels[batch], settings)
        joint = compact(conditioned, settings, joint)
    return Fit(joint)


def exact_posterior(problem: Problem, report: Report) -> Joint:
    source, settings = problem.source, problem.settings
    # The recipe is imported only when needed, since the paper's imports JAX.
    recipe = import_module(f"sbnn.recipes.{settings.recipe}")
    priors = [own.prior for own in settings.of_each(source.targets)]
    with devices.with_own(*(prior.draw for prior in priors if isinstance(prior, Simulator))):
        return recipe.fit(_admitted(problem), report)


def _admitted(problem: Problem) -> Problem:
    source, admit = problem.source, problem.settings.admit
    checked = replace(
        source, chunks=lambda: (admit(rows, source.targets) for rows in source.chunks())
    )
    return replace(problem, source=checked)
