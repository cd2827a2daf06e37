"""What is learned of a column of free text: a few topics, by latent semantic analysis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float, Int

from sbnn.encoding.columns import NumberColumn
from sbnn.shapes import Cells

_TOPICS = 24
_BUCKETS, _MOST_TERMS, _MOST_ROWS = 2**20, 10_000, 20_000
# Free text averages at least this many words a cell, and at least this share of its words recur.
_WORDS, _RECURRING = 2.5, 0.5
# A term in fewer rows than this cannot show what it means.
_ROWS_A_TERM = 3
# The weight of a pair of words. Pairs mostly repeat their words, and at full weight blur topics.
_OF_A_PAIR = 0.5
_LETTERS = r"[^\W\d_]+"


@dataclass(frozen=True, eq=False)
class TopicColumn(NumberColumn):
    """One of the numbers that stand for a text."""

    kind = "text"

    @property
    def roles(self) -> list[str]:
        return ["value"]

    def values(self, cells: np.ndarray) -> pd.Series:
        return pd.Series([None] * len(cells), dtype=object)

    def show(self, cell: float) -> str:
        return "text"


@dataclass(frozen=True, eq=False)
class TextColumn(TopicColumn):
    """The first topic's column, which computes every topic from the text. `terms` are hashes, below
    `buckets`, of words and of pairs of words, and `rarity` has the weight of each."""

    terms: Int[np.ndarray, " terms"] = None  # type: ignore[assignment]
    rarity: Float[np.ndarray, " terms"] = None  # type: ignore[assignment]
    topics: Float[np.ndarray, "terms topics"] = None  # type: ignore[assignment]
    buckets: int = _BUCKETS

    def cells(self, column: pd.Series) -> Cells:
        from sklearn.preprocessing import normalize

        positions, distinct = pd.factorize(column)
        found = np.full((len(distinct) + 1, self.topics.shape[1]), np.nan)
        if len(distinct):
            present = _hashed(distinct, self.buckets)[:, self.terms]
            found[:-1] = normalize(present.multiply(self.rarity).tocsr()) @ self.topics
        return found[positions]

    def plain_cell(self, value: object) -> None:
        return None

    def describe(self) -> str:
        return f"free text, as {self.topics.shape[1]} topics"


def is_free_text(column: pd.Series) -> bool:
    """Whether most cells differ but share their words, which identifiers do not."""
    texts = column.dropna().astype(str).iloc[:_MOST_ROWS]
    if len(texts) < 20 or 2 * texts.nunique() <= len(texts):
        return False
    words = texts.drop_duplicates().str.casefold().str.split().explode().dropna()
    lettered = words[~words.str.contains(r"\d")].str.extract(f"({_LETTERS})")[0].dropna()
    recurring = lettered.map(lettered.value_counts()) >= _ROWS_A_TERM
    # "Order no 17" has the same words in every cell.
    if lettered.nunique() * texts.nunique() <= 1.1 * len(lettered):
        return False
    return len(words) >= _WORDS * texts.nunique() and recurring.sum() >= _RECURRING * len(words)


def learn_topics(name: str, column: pd.Series) -> tuple[TopicColumn, ...]:
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    texts = column.dropna().iloc[:_MOST_ROWS]
    present = _hashed(texts, _BUCKETS)
    rows = present.getnnz(axis=0)
    terms = np.argsort(-rows, kind="stable")[
        : min(_MOST_TERMS, max(np.sum(rows >= _ROWS_A_TERM), 1))
    ]
    single = _hashed(texts, _BUCKETS, longest=1).getnnz(axis=0)[terms] > 0
    rarity = TfidfTransformer().fit(present[:, terms]).idf_ * np.where(single, 1, _OF_A_PAIR)
    weighted = normalize(present[:, terms].multiply(rarity).tocsr())
    count = min(_TOPICS, len(terms), weighted.shape[0] // 5)
    _, sizes, topics = randomized_svd(weighted, count, random_state=0)
    reading = {"terms": terms, "rarity": rarity, "topics": topics[sizes > 1e-6 * sizes[0]].T}
    draft = TextColumn(**vars(NumberColumn.learn(name, np.zeros(1), False)), **reading)
    first, *others = (TopicColumn.learn(name, own, warp=False) for own in draft.cells(column).T)
    return TextColumn(**vars(first), **reading), *others


def _hashed(
    texts: pd.Index | pd.Series, buckets: int, longest: int = 2
) -> "scipy.sparse.csr_matrix":
    from sklearn.feature_extraction.text import HashingVectorizer

    hashing = HashingVectorizer(
        n_features=buckets,
        ngram_range=(1, longest),
        token_pattern=r"\w+",
        strip_accents="unicode",
        binary=True,
        norm=None,
        alternate_sign=False,
    )
    return hashing.transform(map(str, texts))
