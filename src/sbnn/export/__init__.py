"""A model as one ONNX graph, traced from the NumPy code that predicts."""
