"""The predictions for a whole file, and what the page says of them."""

import codecs
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd
from starlette.datastructures import QueryParams

from sbnn.errors import InputError, ReadingError, collected
from sbnn.files import scratch_folder
from sbnn.model.joint import Joint
from sbnn.questions.predicting import TableWriter
from sbnn.questions.totals import Piece, total_of
from sbnn.reading import formats
from sbnn.reading.table import FileOptions, Table, open_table
from sbnn.reading.writing import PLAIN, Dialect

# Limits on the summary's warnings, text lengths and totals, as it travels in an HTTP header.
_WARNINGS, _LONGEST, _TOTALS = 5, 300, 8
_WIDE_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


class Answered(NamedTuple):
    name: str
    content: bytes
    summary: dict[str, Any]


def answered(joint: Joint, coverage: float, body: bytes, asked: QueryParams) -> Answered:
    ending = PurePosixPath(asked.get("name", "")).suffix.lower()
    if ending not in (*formats.SPREADSHEETS, *formats.PARQUET):
        if b"\0" in body[:4096] and not body.startswith(_WIDE_MARKS):
            raise InputError("This is not a table. Choose a CSV, xlsx or Parquet file.")
        ending = ".csv"
    name = "predictions.xlsx" if ending in formats.SPREADSHEETS else "predictions.csv"
    writer = TableWriter(joint, coverage)
    with scratch_folder() as folder, collected() as warnings:
        (given := Path(folder, f"table{ending}")).write_bytes(body)
        try:
            with open_table(given, joint.schema.inputs, _options(asked)) as table:
                writer.write(table, Path(folder, name), _dialect(joint, table, body))
                totals = list(_totals(joint, table, coverage)) if writer.rows else []
        except InputError as error:
            # Keep the server's scratch path out of the message.
            fault = error if isinstance(error, ReadingError) else ReadingError(str(error))
            raise ReadingError(
                fault.cause.replace(str(given), "The file"), **fault.choices
            ) from error
        said = [own.replace(str(given), "The file")[:_LONGEST] for own in warnings[:_WARNINGS]]
        said += [f"There are {len(warnings) - _WARNINGS} more warnings."] * (
            len(warnings) > _WARNINGS
        )
        summary = {"rows": writer.rows, "flagged": writer.flagged, "warnings": said}
        summary |= {"totals": totals[:_TOTALS], "coverage": coverage}
        return Answered(name, Path(folder, name).read_bytes(), summary)


def _options(asked: QueryParams) -> FileOptions:
    def among(name: str, *choices: str) -> str | None:
        return asked[name] if asked.get(name) in choices else None

    return FileOptions(
        sheet=asked.get("sheet") or None,
        encoding=among("encoding", "cp1252", "utf-16") or FileOptions.encoding,
        decimal={"point": ".", "comma": ","}.get(asked.get("decimal", "")),
        dates=among("dates", "dmy", "mdy"),
        missing=tuple(asked.getlist("missing")),
    )


def _dialect(joint: Joint, table: Table, body: bytes) -> Dialect:
    """A dialect like the upload's, so that the program that wrote it can open the answer."""
    if (separator := table.raw.separator) not in (",", ";", "\t") or next(
        table.verbatim(), None
    ) is None:
        return PLAIN
    spellings = table.spellings(joint.schema.readable(table.names), joint.schema.expected_spellings)
    cells = next(table.verbatim())[
        table.find([n for n, s in spellings.items() if s.kind == "number"])
    ]
    points, commas = (
        cells.astype(str).stack().str.contains(rf"[{mark}]\d+\D*$").sum() for mark in ".,"
    )
    comma = (
        any(own.decimal == "," for own in spellings.values())
        if commas
        else separator == ";" and not points
    )
    marked = body.startswith(codecs.BOM_UTF8) or table.options.encoding != FileOptions.encoding
    return Dialect(separator, "," if comma else ".", "utf-8-sig" if marked else "utf-8")


def _totals(joint: Joint, table: Table, coverage: float) -> Iterator[dict[str, Any]]:
    schema, classes = joint.schema, joint.models[0].summary.classes

    def piece(typed: pd.DataFrame) -> Piece:
        return schema.cells_of_typed(typed), typed.iloc[:, :0], None

    frames = table.frames(schema.readable(table.names), schema.expected_spellings)
    found = total_of(joint, map(piece, frames), coverage)[["mean", "lower", "upper"]]
    for name, figures in zip(classes or joint.targets, found.to_dict("records"), strict=True):
        yield figures | {"name": str(name)[:_LONGEST], "is_class": bool(classes)}
