"""Printing. Users' text never reaches the terminal as markup or control codes."""

import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from sbnn.files import json_text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SCORES = {"rmse": "RMSE", "ll": "LL", "crps": "CRPS", "coverage": "90% coverage", "width": "width"}
_CLASS_SCORES = {"log_loss": "log loss", "crps": "Brier", "accuracy": "accuracy"}
_CLASS_SCORES |= {"coverage": "90% coverage", "width": "classes in a set"}
_SHARES = ("coverage", "accuracy")


def say(text: str = "") -> None:
    print(_plain(text))


def tell(text: str) -> None:
    """Print to standard error, which takes everything but the command's result."""
    print(_plain(text), file=sys.stderr)


def complain(kind: str, message: str) -> None:
    tell(f"{kind}: {' '.join(message.splitlines())}")


def print_json(figures: Any) -> None:
    print(json_text(figures, indent=2))


def table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligned columns that are never cut or wrapped, so that they can be piped and searched."""
    cells = [[_plain(_text(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n".join(table_lines(header, rows)))


def score_lines(title: str, scores: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """A table with a line for each set of scores. Nested names are joined as `target: method`."""
    if "ll" not in (first := next(iter(scores.values()))):
        return score_lines(
            title, {f"{a}: {b}": own for a, inner in scores.items() for b, own in inner.items()}
        )
    columns = _CLASS_SCORES if "log_loss" in first else _SCORES
    rows = (
        [name, *(f"{own[c]:.1%}" if c in _SHARES else own[c] for c in columns)]
        for name, own in scores.items()
    )
    return table_lines([title, *columns.values()], rows)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else format(cell, ".0f" if 1e4 <= abs(cell) < 1e12 else ".4g")
    return "" if cell is None else str(cell)


def _plain(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)
