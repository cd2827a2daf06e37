from pathlib import Path
from typing import Annotated

from typer import Option

from sbnn.cli.options import Coverage, ModelIn, Overwrite
from sbnn.cli.output import tell
from sbnn.cli.replacing import is_graph, protect


def command(
    model: ModelIn,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx", help="The graph.")],
    coverage: Coverage = 0.9,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as an ONNX graph, which runs without Python."""
    from sbnn import export_onnx
    from sbnn.loading import load_estimator

    protect(output, is_graph, [model], overwrite)
    export_onnx(load_estimator(model), output, coverage)
    tell(f"Saved {output}.")
