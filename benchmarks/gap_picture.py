"""The README's picture: intervals across a gap in the data, beside a deep ensemble's.

python -m benchmarks.gap_picture
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.peers import deep_ensemble
from sbnn import plots
from sbnn.evaluation.benchmark import sbnn_method
from sbnn.shapes import Vector


def truth(x: Vector) -> Vector:
    return np.sin(2 * x) + 0.3 * x


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, line = (
        np.r_[rng.uniform(-4, -1.5, 100), rng.uniform(1.5, 4, 100)],
        np.linspace(-5.5, 5.5, 400),
    )
    y = truth(x) + 0.1 * rng.standard_normal(len(x))
    axes = Figure((10, 3.2), layout="constrained").subplots(1, 2, sharey=True)
    methods = {"sbnn": sbnn_method("default"), "deep ensemble": deep_ensemble.predict}
    for ax, (name, method) in zip(map(plots.new_axes, axes), methods.items(), strict=True):
        predictive = method(pd.DataFrame(x), y, pd.DataFrame(line))
        plots.band(ax, line, predictive.mean(), *predictive.interval().T, 0.9)
        ax.plot(line, truth(line), "--", color=plots.ACCENT, linewidth=1, label="truth")
        ax.plot(x, y, "k.", markersize=2)
        ax.set(title=name, ylim=(-5, 5))
    axes[0].legend(frameon=False, ncols=3, loc="upper center")
    plots.save_picture(axes[0], Path("docs/img/gap.png"))
