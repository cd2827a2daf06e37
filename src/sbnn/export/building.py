"""Building the graph that leads from a model's raw columns to its predictions."""

import json

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper

from sbnn.encoding.categories import UNSEEN, CategoryColumn
from sbnn.encoding.schema import Column, Schema
from sbnn.export.graph import DOUBLE, Graph
from sbnn.export.rules import NUMPY
from sbnn.export.special import SCIPY
from sbnn.export.steps import replacements
from sbnn.export.traced import RULES, Traced
from sbnn.model.joint import Joint
from sbnn.model.model import Model
from sbnn.numerics.replacing import replaced
from sbnn.shapes import Array

RULES.update(NUMPY | SCIPY)
_OPSETS = {"": 20, "ai.onnx.ml": 2}
_ANSWERS = ("mean", "std", "lower", "upper")
_NOVELTY = "novelty"
# The graph takes this many rows at a time, so that its memory stays flat.
_ROWS_AT_ONCE = 1024


def onnx_model(joint: Joint, coverage: float) -> onnx.ModelProto:
    schema, classes = joint.schema, joint.models[0].summary.classes
    outputs = ("probabilities",) if classes else _ANSWERS
    names = _input_names(schema, (*outputs, _NOVELTY))
    graph = Graph([*names, *outputs, _NOVELTY])
    columns = [_cells(graph, schema, *pair) for pair in zip(names, schema.columns, strict=True)]
    shape = (len(outputs) + 1, len(classes or joint.models))
    found = _in_pieces(joint, np.column_stack(columns), coverage, shape)
    ends = {
        name: found[at] if shape[1] > 1 or classes else found[at, 0]
        for at, name in enumerate(outputs)
    }
    ends[_NOVELTY] = found[-1, 0]
    kinds = (
        TensorProto.STRING if column.kind == "category" else DOUBLE for column in schema.columns
    )
    body = graph.closed(
        {name: end.name for name, end in ends.items()},
        [helper.make_tensor_value_info(*pair, ["n"]) for pair in zip(names, kinds, strict=True)],
        [helper.make_tensor_value_info(n, DOUBLE, ["n", *end.shape]) for n, end in ends.items()],
    )
    opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items()]
    model = helper.make_model_gen_version(body, opset_imports=opsets, producer_name="sbnn")
    facts = {"targets": [model.summary.target for model in joint.models]}
    facts |= {"classes": classes} if classes else {"coverage": coverage}  # type: ignore[dict-item]
    helper.set_model_props(model, {name: json.dumps(fact) for name, fact in facts.items()})
    return model


def _input_names(schema: Schema, outputs: tuple[str, ...]) -> list[str]:
    names = list(schema.inputs)
    for at, name in enumerate(names):
        while (
            not names[at]
            or names[at] in outputs
            or (names[at] != name and names[at] in schema.inputs)
        ):
            names[at] += "_input"
    return names


def _cells(graph: Graph, schema: Schema, name: str, column: Column) -> Array:
    """One input column as cells, with an infinity where Python would refuse the value."""
    spelling = schema.expected_spellings[column.name]
    if isinstance(column, CategoryColumn):
        known = column.spellings() | set(spelling.missing)
        cased = {
            each for text in known for each in (text, text.lower(), text.upper(), text.title())
        }
        texts = sorted({text.strip(" ") for text in cased})
        codes = column.cells(spelling.read(pd.Series(texts, dtype=object)))
        # One code for a gap, and one for all new levels.
        gap, whole = (
            len(column.levels),
            np.nan_to_num(np.maximum(codes, UNSEEN), nan=len(column.levels)),
        )
        table = {"keys_strings": texts, "values_int64s": whole.astype(int).tolist()}
        coded = graph(
            "LabelEncoder",
            _trimmed(graph, name),
            domain="ai.onnx.ml",
            default_int64=int(UNSEEN),
            **table,
        )
        cells = Traced(graph, coded, ()).mapped("Cast", to=DOUBLE)[None]
        return np.where(cells == gap, np.nan, cells)
    cells = Traced(graph, name, ())[None]
    if column.kind == "exposure":
        return np.where(cells >= 0, cells, np.inf)
    gaps = [*column.codes, *spelling.missing_values]
    return np.where(np.isin(cells, gaps), np.nan, cells) if gaps else cells


def _trimmed(graph: Graph, texts: str) -> str:
    """Trim the texts. A dummy word is added, or a column of blanks would lose an axis."""
    split = graph("StringSplit", graph("Concat", texts, graph.text("word"), axis=0), maxsplit=0)
    first, last = graph.whole([0]), graph.whole([-1])
    return graph("Slice", graph("Reshape", split, last), first, last)


def _in_pieces(joint: Joint, cells: Array, coverage: float, shape: tuple[int, int]) -> Traced:
    graph, size = cells.graph, cells.graph.whole([_ROWS_AT_ONCE])

    def with_piece(turn: str, so_far: str) -> str:
        start = graph("Mul", turn, size)
        piece: Array = Traced(
            graph, graph("Slice", cells.name, start, graph("Add", start, size)), cells.shape
        )
        refused = np.any(abs(piece) == np.inf, axis=1)
        piece = np.where(refused[:, None], joint.schema.typical[:1], piece)
        with replaced(replacements()):
            each = [_answers(model, piece, coverage) for model in joint.models]
            novelty = np.tile(joint.novelty.score(piece), (1, shape[1]))
        answers: Array = np.where(refused, np.nan, np.vstack([np.hstack(each), novelty]))
        return graph("Concat", so_far, answers.name, axis=0)

    rows = graph("Add", graph("Shape", cells.name, end=1), graph.whole(_ROWS_AT_ONCE - 1))
    pieces = graph("Squeeze", graph("Div", rows, size))
    return Traced(
        graph, graph.loop(pieces, graph.constant(np.zeros((0, *shape))), with_piece), shape
    )


def _answers(model: Model, cells: Array, coverage: float) -> Array:
    predictive = model.predictive(cells)
    if model.summary.classes:
        return predictive.mean()
    return np.vstack(
        [predictive.mean(), predictive.std(), model.interval(cells, predictive, coverage).T]
    )
