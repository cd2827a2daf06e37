"""The stages that give a dataset its levels' effects: from the sample, and from all rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sbnn.encoding.source import Source
from sbnn.fitting.dataset import Dataset
from sbnn.fitting.effects import fit_effects
from sbnn.fitting.prior import PriorFit
from sbnn.fitting.shuffle import streamed
from sbnn.fitting.sites import sites_under
from sbnn.numerics.chunks import by_chunks
from sbnn.processes import sparse
from sbnn.processes.base import Process
from sbnn.processes.independent import together
from sbnn.rows import Rows, join
from sbnn.training import devices

# The effects need only an outline of the rest of the function, from few inducing points.
_INDUCING = 150
# A cap on the rows times the functions that inform the effects, at about 200 bytes each.
_MOST_CELLS = 5_000_000


def with_effects(data: Dataset, priors: Sequence[sparse.Prior]) -> Dataset:
    if not data.schema.coded.size:
        return data
    rows = replace(data, effects=None).rows
    none = np.zeros(rows.size)
    # What the outline leaves unexplained is left to the effects and the noise.
    functions = {
        prior: sparse.outline(prior, rows.x, _INDUCING).project(rows.x)._replace(unexplained=none)
        for prior in dict.fromkeys(priors)
    }
    rows, each = rows._replace(x=rows.x[:, data.schema.coded]), [functions[p] for p in priors]
    return replace(
        data, effects=fit_effects(data.schema, data.likelihood, rows, data.keys[data.used], each)
    )


def from_all_rows(source: Source, prior_fits: list[PriorFit], seed: int) -> list[PriorFit]:
    """If the table is larger than its sample, refit the levels' effects on all its rows, with the
    rest of each function held at the sample's fit."""
    datasets = [prior_fit.data for prior_fit in prior_fits]
    schema, total = datasets[0].schema, datasets[0].total
    if not schema.coded.size or datasets[0].sample.size == total:
        return prior_fits
    share = _MOST_CELLS / total / sum(len(prior_fit.priors) for prior_fit in prior_fits)
    rests = devices.on_first_host(lambda: list(map(_conditioned, prior_fits)))

    def read() -> list[list[tuple[Rows, np.ndarray]]]:
        """For each chunk and target, rows whose `x` has the codes and means, and the rows' keys."""
        chunks: list[list[tuple[Rows, np.ndarray]]] = []
        for rows, keys in streamed(source, datasets, seed):
            chunks.append(parts := [])
            for at, (data, rest) in enumerate(zip(datasets, rests, strict=True)):
                some = ~np.isnan(rows.y[:, at]) & (keys < share * 2.0**64)
                own = rows.output(at).take(some)

                def summary(
                    part: slice, cells: np.ndarray = own.x, rest: Process = rest
                ) -> np.ndarray:
                    x = schema.features(cells[part])
                    return np.c_[x[:, schema.coded], rest.mean(x)]

                own = own._replace(x=by_chunks(summary, own.size), exposure=schema.exposure(own.x))
                parts.append((data.link.encode(own), keys[some]))
        return chunks

    def refitted(prior_fit: PriorFit, *parts: tuple[Rows, np.ndarray]) -> PriorFit:
        rows, keys = join([own for own, _ in parts]), np.concatenate([own for _, own in parts])
        codes, means = np.split(rows.x, [schema.coded.size], axis=1)
        known = [sparse.OnBasis(codes[:, :0], mean, 0 * mean) for mean in means.T]
        effects = fit_effects(
            schema, prior_fit.data.likelihood, rows._replace(x=codes), keys, known
        )
        return prior_fit._replace(data=replace(prior_fit.data, effects=effects))

    chunks = [chunk for own in devices.gather(read) for chunk in own]
    return devices.on_first_host(lambda: list(map(refitted, prior_fits, *chunks)))


def _conditioned(prior_fit: PriorFit) -> Process:
    rows = prior_fit.data.rows
    sites, _ = sites_under(prior_fit.priors, prior_fit.data.likelihood, rows)
    each = enumerate(sparse.outline(prior, rows.x) for prior in prior_fit.priors)
    return together(tuple(sparse.condition(own, sites.output(k))[0] for k, own in each))
