"""Tables whose cells are set apart by a separator, and may be in quotes."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from sbnn.errors import InputError
from sbnn.reading.body import Line

# A last line, which only a quote that never closes takes into a cell.
_END = "\x1a"


class Separated(NamedTuple):
    separator: str
    header: list[str]

    def rows(self, lines: Iterable[tuple[int, str]]) -> Iterator[Line]:
        """A row has the number of its first line. No line is taken before it is needed."""
        taken: list[int] = []

        def texts() -> Iterator[str]:
            for number, text in lines:
                taken.append(number)
                yield text
            taken.append(0)
            yield _END

        for cells in csv.reader(texts(), delimiter=self.separator, skipinitialspace=True):
            if len(taken) > 1 and any(map(self._holds_rows, cells)):
                raise InputError(
                    f"Line {taken[0]} opens a quote that takes in the rows below it. Remove the "
                    'stray ", or write out the value that it stands for.'
                )
            if cells != [_END]:
                yield taken[0], cells
            taken.clear()

    def plain_columns(self, lines: Sequence[str]) -> list[pa.Array] | None:
        """The columns, if each line is plainly one row of data: its quotes are regular, and it
        starts like no blank, comment or header. Arrow splits those several times faster."""
        mark, texts = re.escape(self.separator), pa.array(lines, pa.large_string())
        cell = rf'(?:"(?:[^"]|"")*"|[^" {mark}][^"{mark}]*)?'
        forms = r'^"?[\pL\pN.+-]', rf"^{cell}(?:{mark}{cell})*\n?$"
        if not all(pc.all(pc.match_substring_regex(texts, form)).as_py() for form in forms):
            return None
        data, names = "".join(lines).encode(), list(map(str, range(len(self.header))))
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
                arrow_csv.ParseOptions(delimiter=self.separator),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        headed = pc.any(pc.equal(pc.utf8_trim_whitespace(table[0]), self.header[0])).as_py()
        return None if headed else [column.combine_chunks() for column in table.columns]

    def _holds_rows(self, cell: str) -> bool:
        """As opposed to a text of several lines."""
        counts, full = (
            [line.count(self.separator) for line in cell.split("\n")],
            len(self.header) - 1,
        )
        between = [count for count in counts[1:-1] if count]
        ditto = cell[:1] in (self.separator, "\n") and sum(counts) == full * (len(counts) - 1) > 0
        return (
            cell.endswith(_END)
            or ditto
            or (len(between) > 2 and set(between) == {full} and 2 * len(between) > len(counts))
        )
