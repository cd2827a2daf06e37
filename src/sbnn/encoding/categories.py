"""What is learned of a column of categories."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from re import fullmatch

import numpy as np
import pandas as pd
from jaxtyping import Float

from sbnn.encoding.columns import QUANTILES, is_gap
from sbnn.numerics.arrays import lookup
from sbnn.parsing.spelling import GAPS, fold, tidy
from sbnn.shapes import Features, Vector

# Each level that the fit never saw gets a code of its own, which is at most this.
UNSEEN = -1.0
# Up to this many levels, each is a feature, so that the kernel can give it a curve of its own.
ONE_HOT_LEVELS = 400
_TRUTHS = {"true": ("1", "yes", "y", "t"), "false": ("0", "no", "n", "f")}


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """A column of categories. A cell is its level's position, or at most `UNSEEN` if new."""

    name: str
    gaps: int
    typical: Float[np.ndarray, " typical"]
    levels: tuple[str, ...]
    kind = "category"

    @property
    def roles(self) -> list[str]:
        return ["level"] * (len(self.levels) + (self.gaps > 0))

    @property
    def fill(self) -> float:
        """What a gap is read as: one more level."""
        return len(self.levels)

    def cells(self, column: pd.Series) -> Vector:
        positions, distinct = pd.factorize(column)
        texts = np.array(list(map(str, distinct)), object)
        codes = self._index.get_indexer(texts).astype(float)
        if (others := codes < 0).any():
            keys = list(map(_key, texts[others]))
            hashes = pd.util.hash_array(np.array([key.casefold() for key in keys], object))
            codes[others] = [
                self._codes.get(key, self._folded.get(fold(key), UNSEEN - new))
                for key, new in zip(keys, hashes >> 16, strict=True)
            ]
        return np.append(codes, np.nan)[positions]

    def plain_cell(self, value: object) -> float | None:
        if isinstance(value, str | int):
            return self._positions.get(str(value))
        return np.nan if is_gap(value) else None

    def features(self, cells: Vector) -> Features:
        return self._with_gaps_coded(cells)[:, None] == np.arange(len(self.roles))

    def values(self, cells: Vector) -> pd.Series:
        codes = np.fmax(cells, UNSEEN).astype(int)
        return pd.Series(np.array([*self.levels, None], object)[codes], dtype=object)

    def show(self, cell: float) -> str:
        return repr(self.levels[int(cell)])

    def spellings(self) -> set[str]:
        """Texts that stand for a level or a gap."""
        return {*self.levels, *self._codes, *self._folded}

    def describe(self) -> str:
        more = ", ..." if len(self.levels) > 4 else ""
        first = ", ".join(text[:20] for text in self.levels[:4])
        return f"{len(self.levels):,} levels: {first}{more}"

    def _with_gaps_coded(self, cells: Vector) -> Vector:
        return np.where(np.isnan(cells), self.fill, cells)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.levels, object)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {level: at for at, level in enumerate(self.levels)}

    @cached_property
    def _codes(self) -> dict[str, float]:
        """The code of each text. A word such as `NA` is a gap, unless it is a level."""
        exact = {_key(level): code for code, level in enumerate(self.levels)}
        taken = {key.casefold() for key in GAPS.intersection(exact)}
        return {gap: np.nan for gap in GAPS if gap.casefold() not in taken} | exact

    @cached_property
    def _folded(self) -> dict[str, float]:
        folded: dict[str, float] = {fold(_key(own)): at for at, own in enumerate(self.levels)}
        for truth, others in _TRUTHS.items():
            words = (truth, *others)
            if len(self.levels) <= 2 and (word := next((w for w in words if w in folded), None)):
                folded = dict.fromkeys(words, folded[word]) | folded
        return folded


@dataclass(frozen=True, eq=False)
class ManyLevelsColumn(CategoryColumn):
    """A column with too many levels to be one-hot, listed with the commonest first.

    Its features are the level's code, by which a random effect is looked up, and how common the
    level is. `rows` counts the training rows with each level.
    """

    rows: Float[np.ndarray, " levels"]

    @property
    def counts(self) -> tuple[Vector]:
        """The number of training rows with each level, and then the number with a gap."""
        return (np.r_[self.rows, self.gaps],)

    @property
    def roles(self) -> list[str]:
        return ["code", "count"]

    def features(self, cells: Vector) -> Features:
        codes = self._with_gaps_coded(cells)
        commonness = lookup(self._commonness, np.maximum(codes, UNSEEN).astype(int))
        return np.column_stack([codes, commonness])

    @cached_property
    def _commonness(self) -> Vector:
        """The centred log count of rows for each level, then for a gap, then for a new level."""
        logs = np.log(np.r_[self.rows, max(self.gaps, 1), 1])
        return logs - np.average(logs[:-2], weights=self.rows)


def learn_levels(name: str, column: pd.Series, counts: pd.Series, many: bool) -> CategoryColumn:
    """Learn the levels from a sample of the `column` and the `counts` of each text. With `many`, a
    column with too many levels to be one-hot becomes a `ManyLevelsColumn`."""
    keep_case = isinstance(column.dtype, pd.CategoricalDtype)
    counts = counts.sort_values(ascending=False, kind="stable")
    keys = [_key(text) if keep_case else fold(_key(text)) for text in counts.index]
    merged = pd.DataFrame({"text": counts.index, "rows": counts.to_numpy()}).groupby(
        keys, sort=False
    )
    texts, gaps = merged["text"].first(), len(column) - int(level_counts(column).sum())
    draft: CategoryColumn
    if many and len(texts) > ONE_HOT_LEVELS:
        rows = merged["rows"].sum().sort_values(ascending=False, kind="stable")
        levels = tuple(texts[rows.index])
        draft = ManyLevelsColumn(name, gaps, np.zeros(0), levels, rows.to_numpy(float))
    else:
        levels = tuple(sorted(texts, key=lambda text: (_key(text).casefold(), text)))
        draft = CategoryColumn(name, gaps, np.zeros(0), levels)
    return replace(draft, typical=np.nanquantile(draft.cells(column), QUANTILES, method="nearest"))


def level_counts(column: pd.Series) -> pd.Series:
    counts = column.dropna().astype(str).value_counts(sort=False)
    return counts[counts.index.str.strip() != ""]


def _key(text: str) -> str:
    """One spelling for `1`, `1.0` and `01`."""
    text = tidy(text)
    return f"{Decimal(text).normalize():f}" if fullmatch(r"-?\d{1,24}(\.0*)?", text) else text
