"""Checking that a model can be exported, and writing its ONNX file."""

from sbnn import kernels
from sbnn.errors import InputError, SbnnError, check_coverage
from sbnn.estimators import Estimator
from sbnn.files import FilePath, atomic_path, check_writable
from sbnn.model.model import Model
from sbnn.priors import Formula, Simulator


def export_onnx(model: Estimator, path: FilePath, coverage: float = 0.9) -> None:
    """Write one graph from the raw columns to `mean`, `std`, `lower` and `upper`, or to a
    classifier's `probabilities`, and to `novelty`. Running it takes only ONNX Runtime."""
    try:
        from sbnn.export.building import onnx_model
    except ImportError as error:
        advice = "Install its package with: pip install onnx"
        raise SbnnError(f"Exporting needs the extra sbnn[onnx]. {advice}") from error
    if not isinstance(model, Estimator):
        raise InputError(
            f"Only a regressor or a classifier can be exported, not a {type(model).__name__}."
        )
    model.joint_.schema.check_columns("An export")
    check_writable(path)
    joint = model.without_rows_
    for own in joint.models:
        if obstacle := _obstacle(own):
            raise InputError(f"Cannot export the model: {obstacle}.")
    graph = onnx_model(joint, check_coverage(coverage))
    with atomic_path(path) as scratch:
        scratch.write_bytes(graph.SerializeToString())


def _obstacle(model: Model) -> str | None:
    prior, schema = model.summary.prior, model.schema
    if isinstance(prior, Simulator):
        return f"its prior is {prior!r}, which is Python code"
    expression = prior.departure if isinstance(prior, Formula) else prior
    terms = expression._products() if expression else []
    for kind in (type(kernel) for term in terms for kernel in term):
        if getattr(kernels, kind.__name__, None) is not kind:
            return f"its prior has a kernel of your own, {kind.__name__}, which is Python code"
    grown = [levels.column for levels in model.predictor.added]
    for at, column in enumerate(schema.columns):
        if column.kind == "text":
            return f"column {column.name!r} is free text. Fit without it"
        if at in grown:
            return f"an update gave {column.name!r} a new level, whose name is not kept. Fit anew"
    return None
