"""The cells of a sheet of runs, as levels, classes and numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from sbnn.errors import InputError, ReadingError, listed, warn
from sbnn.experiments.inputs import Input
from sbnn.experiments.outcomes import Outcome
from sbnn.parsing.frames import read_texts, refuse
from sbnn.parsing.inferring import Conventions, infer_spellings
from sbnn.parsing.spelling import GAPS, Spelling, fold

# What people write in place of a result, and what to write instead.
_ADVICE = {
    r"n\.?\s?d\.?|n/d|not detected|none detected|nil|n\.?r\.?|no (reaction|product)": (
        "Where nothing was found write 0, and where nothing was measured leave the cell blank"
    ),
    r"traces?|tr\.?|<?\s*(b?lo[dq]|bdl)": "For a trace, write the most that it can be, such as <1",
    r"quant(\.|itative)?": "For a full yield, write a number or a limit, such as >99",
}
_VERDICTS = dict.fromkeys(("pass", "passed", "ok", "yes", "true", "1"), "pass")
_VERDICTS |= dict.fromkeys(("fail", "failed", "no", "false", "0"), "fail")
_NO_CLASS = ("", "-", "?", "n/a", "#n/a", "na", "nan")
_TWO = "This result has two classes, {!r} and {}"
_PERCENT = r".*\d\s*%"


def level_codes(own: Input, words: pd.Series) -> tuple[Input, pd.Series]:
    """The input with any levels that it no longer offers, and each cell's position among them."""
    codes: dict[str, float | None] = {"": None}
    offered = own.levels
    for word in words[words != ""].unique():
        if own.position(word) is None and word in GAPS:
            codes[word] = None
            continue
        if own.position(word) is None:
            own = replace(own, levels=(*own.levels, _retired(own, word, words)))
        codes[word] = own.position(word)
    if retired := own.levels[len(offered) :]:
        warn(
            f"Runs have {listed(retired)} for {own.name!r}, which is not among its levels. The "
            "campaign learns from them, and does not propose it. If that is a slip, correct it."
        )
    return own, words.map(codes).astype(float)


def _retired(own: Input, word: str, words: pd.Series) -> str | float:
    """An unlisted word as a retired level. A level that is a letter off is refused as a typo."""
    number = pd.to_numeric(word.replace(",", "."), "coerce")
    slip = any(
        _lacks_a_letter(*sorted((fold(word), fold(str(level))), key=len)) for level in own.levels
    )
    if slip or (own.amounts is not None and not np.isfinite(number)):
        keep = f"To retire such a level, list it and add the rule {own.name} != {word!r}"
        refuse(
            (words == word).to_numpy(),
            words,
            f"{keep}. " * slip + f"The levels are {listed(own.levels)}",
        )
    return word if own.amounts is None else float(number)


def _lacks_a_letter(short: str, long: str) -> bool:
    places = (at for at in range(1, len(long)) if long[at].isalpha())
    return len(short) > 2 and any(long[:at] + long[at + 1 :] == short for at in places)


def passes(own: Outcome, words: pd.Series) -> pd.Series:
    """1 where a result passes, 0 where it fails, and NaN where it is missing."""
    word, folded = fold(str(own.word)), words.map(fold)
    folded = folded.mask((folded != word) & folded.isin(_NO_CLASS))
    if word in _VERDICTS:
        refuse(
            (folded.notna() & ~folded.isin(_VERDICTS)).to_numpy(),
            words,
            _TWO.format("pass", "'fail'"),
        )
        word, folded = _VERDICTS[word], folded.map(_VERDICTS)
    elif own.wanted and folded.notna().any() and not (folded == word).any():
        warn(f"No run has {own.word!r} for {own.name!r}, so none has passed.")
    others = folded[folded != word].dropna()
    other = others.mode()[0] if len(others) else ""
    rule = _TWO.format(own.word, "one other")
    refuse(folded.notna().to_numpy() & ~folded.isin([word, other]).to_numpy(), words, rule)
    return ((folded == word) == own.wanted).astype(float).mask(folded.isna())


def check_results(own: Outcome, words: pd.Series) -> None:
    for pattern, advice in _ADVICE.items():
        refuse(
            words.str.fullmatch(pattern, flags=re.I).to_numpy(bool),
            words,
            f"{advice}. A result is a number",
        )
    check_percentages(words, [*own.range, own.low, own.high, own.value or 0])


def check_percentages(words: pd.Series, stated: list[float]) -> None:
    """Refuses cells such as 45%, read as 0.45, beside plain numbers or `stated` values above 1."""
    percent, number = (words.str.fullmatch(own).to_numpy(bool) for own in (_PERCENT, r".*\d"))
    if number.any() or any(1 < abs(own) < np.inf for own in stated):
        refuse(percent, words, "Write 45% as 45, in a cell with no percent format")


def numbers_of(cells: pd.DataFrame, conventions: Conventions) -> pd.DataFrame:
    typed = cells.infer_objects()
    spellings = infer_spellings(typed, conventions, dict.fromkeys(typed, Spelling("number")))
    try:
        numbers = read_texts(typed, spellings)
    except ReadingError as error:
        if "missing" not in error.choices:
            raise
        advice = "Write a number or, for a run that could not be done, write failed as its result."
        raise InputError(f"{error.cause} {advice}") from error
    for name, column in numbers.items():
        faulty = np.isinf(column) if column.dtype.kind in "biuf" else column.notna()
        refuse(faulty.to_numpy(), cells[name], "Settings and results are finite numbers")
    return numbers
