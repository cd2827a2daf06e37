"""What the level, each season, the calendar and each input add to a forecast."""

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve

from sbnn.forecasting.answers import Answers
from sbnn.forecasting.cases import Case, batches
from sbnn.forecasting.history import Columns
from sbnn.forecasting.prior import SeriesPrior
from sbnn.forecasting.scales import Scale, level
from sbnn.forecasting.structure import Member
from sbnn.shapes import Vector


def components(answers: Answers) -> pd.DataFrame:
    """The column `level` is the mean minus the other parts, so that all add up to the mean."""
    prior, columns, steps, frames = (
        answers.model.prior,
        answers.history.columns,
        answers.plan.steps,
        {},
    )
    level_name = "level" + " itself" * ("level" in (columns.time, *columns.by, *columns.inputs))
    for found in answers.forecasts():
        means, members = (
            found.predictive.mean().reshape(-1, steps),
            found.prior_forecast.member[::steps],
        )
        for at, case, mean, member in zip(found.at, found.cases, means, members, strict=True):
            parts = _parts(prior, columns, case, prior.samples.members[member])
            frames[at] = pd.DataFrame({level_name: mean - sum(parts.values()), **parts})
    table = pd.concat([frames[at] for at in sorted(frames)], ignore_index=True)
    return pd.concat([answers.labels, table], axis=1)


def _parts(prior: SeriesPrior, columns: Columns, case: Case, member: Member) -> dict[str, Vector]:
    """Each part's posterior mean on the plain scale, under the series' likeliest member."""
    (series, cut, ahead), structure, (batch,) = case, prior.samples.structure, batches([case])
    effects = prior.effects.by_column(structure, batch)
    lent = {profile.season: profile.lent(series, cut) for profile in prior.profiles}
    rest = Scale.PLAIN.of(series.y) - sum(lent.values(), effects.sum(axis=1))[:cut]
    # A part with the variogram γ has the mean -Σⱼ γ(t - tⱼ) αⱼ, where the weights α sum to 0.
    weights = cho_solve((batch.factor(structure, member), True), batch.changes([rest])[0])
    weights = np.r_[-weights[: cut - 1].sum(), weights[: cut - 1]]
    lags, parts = series.places[ahead, None] - series.places[:cut], {}
    for season, variogram in zip(
        structure.seasons, structure.of_seasons(member, lags), strict=True
    ):
        name = f"{season.name or f'{season.period:.4g}-step'} season"
        parts[name] = (lent[season][ahead] if season in lent else 0) - variogram @ weights
    cells = [name for name in columns.inputs for _ in columns.levels.get(name, [name])]
    for source, effect in zip(prior.effects.design.sources(cells), effects[ahead].T, strict=True):
        parts[source] = parts.get(source, 0) + effect
    return {name: level(series.y) * own for name, own in parts.items()}
