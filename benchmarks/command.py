"""The CPU time of `sbnn fit` in a new process with an empty cache, beside a default CatBoost's.

python -m benchmarks.command
"""

import compileall
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sbnn
from benchmarks.records import recorded
from sbnn.evaluation import uci

PEER = """
import catboost, pandas
table = pandas.read_csv("rows.csv")
model = catboost.CatBoostRegressor(verbose=False, allow_writing_files=False)
model.fit(table.drop(columns="y"), table["y"]).save_model("model.cbm")
"""
COMMANDS = {
    "sbnn": ["-m", "sbnn", "fit", "rows.csv", "--target", "y", "-o", "model.sbnn"],
    "peer": ["-c", PEER],
}


def cpu_seconds(arguments: list[str], table: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/rows.csv", index=False)
        before, cache = resource.getrusage(resource.RUSAGE_CHILDREN), {"XDG_CACHE_HOME": folder}
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, env=os.environ | cache, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(rows: int) -> dict[str, float]:
    """Medians over one table from each of the small UCI sets that has so many rows."""
    sets = (uci.load_uci(name) for name in uci.SMALL)
    whole = [pd.DataFrame(X).add_prefix("x").assign(y=y) for X, y in sets if len(y) >= rows]
    tables = [table.sample(rows, random_state=0) for table in whole]
    return {
        side: np.median([cpu_seconds(arguments, table) for table in tables])
        for side, arguments in COMMANDS.items()
    }


if __name__ == "__main__":
    # pip compiles a package to bytecode, as it did CatBoost, but not an editable one.
    compileall.compile_dir(Path(sbnn.__file__).parent, quiet=1)
    for rows in (60, 1000):
        recorded("command", {"rows": rows}, run, rows)
