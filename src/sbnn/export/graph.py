"""ONNX nodes, gathered in the order in which they are asked for."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

DOUBLE, INT64, BOOL = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL
# A constant with more elements than this is stored in single precision, if that is exact.
_SMALL = 256


class Graph:
    """A graph being built, whose values go by name. A repeated operation reuses its node, and each
    node is placed outside any loop that it does not depend on."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.constants: dict[str, TensorProto] = {}
        # For a value that is only a copy, the arrays and the positions that it was gathered from.
        self.origins: dict[str, tuple[list[Any], np.ndarray]] = {}
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in reserved))
        self._scopes: list[list[NodeProto]] = [[]]
        self._depths: dict[str, int] = {}
        self._known: dict[object, str] = {}

    def constant(self, values: ArrayLike, dtype: type = np.float64) -> str:
        array: np.ndarray = np.array(values, dtype, order="C")
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if array.dtype == float and array.size > _SMALL and _fits_single(array):
            return self("Cast", self.constant(array, np.float32), to=DOUBLE)
        if key not in self._known:
            name = self._known[key] = self._name(0)
            self.constants[name] = numpy_helper.from_array(array, name)
        return self._known[key]

    def text(self, word: str) -> str:
        name = self._name(0)
        self.constants[name] = numpy_helper.from_array(np.array([word], object), name)
        return name

    def whole(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        key = operator, inputs, repr(attributes)
        if key not in self._known:
            name = self._known[key] = self._name(max(self._depths.get(own, 0) for own in inputs))
            # StringSplit needs a name for its second output, the word counts, which nothing reads.
            outputs = [name, f"{name}n"] if operator == "StringSplit" else [name]
            node = helper.make_node(operator, inputs, outputs, **attributes)
            self._scopes[self._depths[name]].append(node)
        return self._known[key]

    def loop(self, times: str, start: str, step: Callable[[str, str], str]) -> str:
        """`step` takes the turn's number and the state, and gives the next state."""
        depth = len(self._scopes)
        self._scopes.append([])
        turn, going, state, still, following = (self._name(depth) for _ in range(5))
        ends = {still: going, following: step(turn, state)}
        flags = [_typed(name, BOOL, ()) for name in (going, still)]
        inputs = [_typed(turn, INT64, ()), flags[0], _typed(state, DOUBLE, None)]
        body = self.closed(ends, inputs, [flags[1], _typed(following, DOUBLE, None)])
        name = self._name(depth - 1)
        self._scopes[-1].append(helper.make_node("Loop", [times, "", start], [name], body=body))
        return name

    def closed(
        self, ends: dict[str, str], inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
    ) -> GraphProto:
        """Close the innermost scope. `ends` maps outputs to values; unneeded nodes are dropped."""
        nodes = self._scopes.pop()
        nodes += [helper.make_node("Identity", [value], [name]) for name, value in ends.items()]
        needed, kept = set(ends), []
        for node in reversed(nodes):
            if node.output[0] in needed:
                kept.append(node)
                needed.update(_read_by(node))
        constants = [] if self._scopes else [c for n, c in self.constants.items() if n in needed]
        return helper.make_graph(kept[::-1], "sbnn", inputs, outputs, constants)

    def _name(self, depth: int) -> str:
        self._depths[name := f"{self._prefix}{len(self._depths)}"] = depth
        return name


def _fits_single(array: np.ndarray) -> bool:
    return abs(array).max() < 1e38 and np.array_equal(array, array.astype(np.float32))


def _typed(name: str, kind: int, shape: Sequence[int] | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def _read_by(node: NodeProto) -> Iterable[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _read_by(inner)
