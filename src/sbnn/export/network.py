"""The network, in the precision in which Python runs it. Everything else is traced in doubles."""

import numpy as np
from onnx import helper

from sbnn.export.graph import DOUBLE
from sbnn.export.traced import Traced
from sbnn.predictor.network import Network
from sbnn.shapes import Array


def network_heads(network: Network, x: Array) -> Traced:
    graph, encoder, dtype = x.graph, network.encoder, network.weights[0].dtype

    def flat(values: Array) -> str:
        cast = graph("Cast", values.name, to=helper.np_dtype_to_tensor_dtype(dtype))
        return graph("Reshape", cast, graph.whole([-1, values.shape[1]]))

    def by(operator: str, name: str, *constants: Array) -> str:
        return graph(operator, name, *(graph.constant(each, dtype) for each in constants))

    inputs = [by("Mul", flat(x[:, encoder.reads]), encoder.scales)] if encoder.reads.size else []
    if encoder.ramped.size:
        repeated = np.repeat(np.eye(len(encoder.ramped)), encoder.starts.shape[1], axis=1)
        offsets = by(
            "Sub", by("MatMul", flat(x[:, encoder.ramped]), repeated), encoder.starts.ravel()
        )
        inputs.append(by("Clip", by("Mul", offsets, encoder.slopes.ravel()), 0, 1))
    if encoder.embedding.width:
        inputs.append(flat(encoder.embedding(x)))

    hidden = graph("Concat", *inputs, axis=1)
    for matrix, bias in zip(network.weights[:-1], network.biases, strict=False):
        z = by("Gemm", hidden, matrix, bias)
        hidden = graph("Add", z, graph("Sqrt", by("Add", graph("Mul", z, z), 1)))
    last = map(graph.constant, (network.weights[-1], network.biases[-1]))
    heads = graph("Gemm", graph("Cast", hidden, to=DOUBLE), *last)
    shape = len(x), len(network.biases[-1])
    return Traced(graph, graph("Reshape", heads, graph.whole([-1, *shape])), shape)
