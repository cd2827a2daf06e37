"""Loops that alternate a drawn function and one new row, as in Thompson sampling.

Such a row only updates the posterior from which functions are drawn, and is queued. Any other use
of the model first takes the queue in by a full update. Once the new rows are as many as the old,
the model is fitted anew, so all the fits together cost about twice the last one.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from sbnn import limits
from sbnn.encoding.source import Facts, Source
from sbnn.errors import InputError, listed
from sbnn.estimators.base import Estimator
from sbnn.likelihoods.base import readable
from sbnn.model.absorbing import Filtered
from sbnn.rows import Rows, join

# Until there are this many rows, draws come from the prior.
_FIRST_FIT = 16


class Rounds(NamedTuple):
    """The state of such a loop, which is never saved. A new fit is possible while the `source` and
    the rows `taken` are few enough to keep. `facts` are those given with the `waiting` rows."""

    source: Source | None = None
    query: Any = None
    taken: tuple[Rows, ...] = ()
    waiting: tuple[Rows, ...] = ()
    facts: Facts = Facts()
    filtered: Filtered | None = None
    drawn: bool = False

    @classmethod
    def after(cls, source: Source, query: Any) -> "Rounds":
        return cls(source, query).having(*source.chunks())

    def having(self, *rows: Rows) -> "Rounds":
        """The state after these rows have been taken in, with none waiting."""
        taken = (*self.taken, *rows)
        count, cells = sum(own.size for own in taken), sum(own.x.size for own in taken)
        if not self.source or count > limits.KEPT_ROWS or cells > limits.KEPT_CELLS:
            return Rounds()
        emptied = replace(self.source, chunks=lambda: iter(()))
        return Rounds(emptied, self.query, (*self.taken, *map(_copied, rows)))


class Online(Estimator):
    _rounds = Rounds()

    def __sklearn_is_fitted__(self) -> bool:
        return super().__sklearn_is_fitted__() or bool(self._rounds.waiting)

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in super().__getstate__().items() if name != "_rounds"}

    def _fit(self, source: Source, X_query: Any) -> Self:
        super()._fit(source, X_query)
        self._rounds = Rounds()
        return self

    def _next_round(self, X: Any, y: Any, facts: Facts) -> Self:
        y = [y] if np.isscalar(y) else y
        if not hasattr(self, "_fitted"):
            return self._collect(self._source(X, y, facts))
        rows = X if isinstance(X, Rows) else self._read(X, y, facts)
        if self._may_wait(rows, facts):
            return self._filter(rows, facts)
        self._settled()._update(rows, None, facts)
        self._rounds = self._rounds.having(rows)
        return self

    def _collect(self, source: Source) -> Self:
        """Queues rows until there are enough for the first fit."""
        rounds, rows = self._rounds, self._settings().admit(source.whole(), source.targets)
        rows = _like(rounds.waiting[0], rows) if rounds.waiting else rows
        waiting = (*rounds.waiting, _copied(rows))
        self._rounds = Rounds(rounds.source or source, waiting=waiting)
        return self._settled() if sum(own.size for own in waiting) >= _FIRST_FIT else self

    def _may_wait(self, rows: Rows, facts: Facts) -> bool:
        rounds, (model, *others) = self._rounds, self._fitted.joint.models
        if rows.size > 1 or others or model.conformal:
            return False
        in_a_loop = _stated(facts) == _stated(rounds.facts) if rounds.waiting else rounds.drawn
        return in_a_loop and bool(readable(model.noise.likelihood, rows).all())

    def _filter(self, row: Rows, facts: Facts) -> Self:
        rounds, joint = self._rounds, self._fitted.joint
        cells, _ = self._later_problem(row, None, facts).new_rows(joint)
        filtered = rounds.filtered or Filtered.of(joint.only, self._settings().seed)
        waiting = (*rounds.waiting, _copied(row))
        self._rounds = rounds._replace(waiting=waiting, facts=facts, filtered=filtered.given(cells))
        return self._settled() if self._growth() >= 1 else self

    def _growth(self) -> float:
        """New rows over fitted rows. With no `source` to refit, only waiting rows are new."""
        summary = self._fitted.joint.models[0].summary
        earlier = 0 if self._rounds.source is None else summary.updated_rows
        return (len(self._rounds.waiting) + earlier) / summary.rows

    def _settled(self) -> Self:
        if not (rounds := self._rounds).waiting:
            return self
        # Past a growth of one half, an update would warn that a new fit is due.
        anew = rounds.source and (not hasattr(self, "_fitted") or self._growth() > 0.5)
        rows = join([*rounds.taken, *rounds.waiting] if anew else rounds.waiting)
        rows = rows._replace(x=rows.x.reset_index(drop=True))
        if anew and rounds.source:
            self._fit(source := replace(rounds.source, chunks=lambda: iter([rows])), rounds.query)
            self._rounds = Rounds.after(source, rounds.query)
        else:
            self._update(rows, None, rounds.facts)
            self._rounds = rounds.having(rows)
        return self


def _copied(rows: Rows) -> Rows:
    """A copy, since the caller's loop may overwrite its arrays."""
    return Rows(*(part if part is None else part.copy() for part in rows))


def _like(first: Rows, rows: Rows) -> Rows:
    if set(rows.x) != set(first.x) or rows.y.shape[1] != first.y.shape[1]:
        found = f"{listed(rows.x)} and {rows.y.shape[1]} in y"
        raise InputError(
            f"The first row had {listed(first.x)} and {first.y.shape[1]}, not {found}."
        )
    return rows._replace(x=rows.x[first.x.columns])


def _stated(facts: Facts) -> list[bool]:
    return [own is not None for own in facts]
