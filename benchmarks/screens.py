"""A reaction screen, replayed beside BayBE.

    SBNN_DATA_DIR=... python -m benchmarks.screens [METHOD...]

The folder `arylation` there holds every combination of 12 ligands, 4 bases, 4 solvents, 3
concentrations and 3 temperatures with its yield, and descriptors of the first three. They are from
Shields et al. (Nature, 2021). All methods have the same random starts.
"""

import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

import sbnn
from benchmarks.records import recorded

SEEDS, STARTS, ROUNDS, BATCH = 30, 10, 8, 5
DESCRIBED = "ligand", "base", "solvent"
INPUTS = [*DESCRIBED, "concentration", "temperature"]
# The gain in yield, in points, whose stated chance is checked.
MARGIN = 2.0


def table(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["SBNN_DATA_DIR"], "arylation", f"{name}.csv"))


def campaign(screen: pd.DataFrame, described: bool) -> Any:
    inputs: dict[str, Any] = {name: {"levels": sorted(set(screen[name]))} for name in INPUTS}
    if described:
        inputs |= {name: {"levels": table(f"{name}s")} for name in DESCRIBED}
    return sbnn.Campaign(inputs, {"yield": {"aim": "max", "range": [0, 100], "margin": MARGIN}})


def ours(screen: pd.DataFrame, runs: pd.DataFrame, described: bool, seed: int) -> pd.DataFrame:
    new, findings = campaign(screen, described).plan(runs, BATCH, seed, 0.9)
    return new.assign(chance=findings().chance)


def with_baybe(
    screen: pd.DataFrame, runs: pd.DataFrame, described: bool, seed: int
) -> pd.DataFrame:
    """With its default recommender."""
    import baybe
    from baybe import parameters, searchspace, targets

    def parameter(name: str) -> Any:
        levels = sorted(set(screen[name]))
        if name not in DESCRIBED:
            return parameters.NumericalDiscreteParameter(name, levels)
        if described:
            return parameters.CustomDiscreteParameter(name, table(f"{name}s").set_index(name))
        return parameters.CategoricalParameter(name, levels)

    baybe.Settings(random_seed=seed).activate()
    space = searchspace.SearchSpace.from_product(list(map(parameter, INPUTS)))
    peer = baybe.Campaign(space, targets.NumericalTarget("yield").to_objective())
    peer.allow_recommending_already_measured = False
    peer.add_measurements(runs[[*INPUTS, "yield"]])
    return peer.recommend(BATCH)


def at_random(screen: pd.DataFrame, runs: pd.DataFrame, described: bool, seed: int) -> pd.DataFrame:
    tried = screen.set_index(INPUTS).index.isin(runs.set_index(INPUTS).index)
    return screen.loc[~tried, INPUTS].sample(BATCH, random_state=1000 * seed + len(runs))


METHODS = {"sbnn": ours, "BayBE": with_baybe, "random": at_random}


def replay(method: str, described: bool, seed: int) -> dict[str, Any]:
    screen, started = table("runs"), time.process_time()
    runs = screen.sample(STARTS, random_state=seed)
    for _ in range(ROUNDS):
        new = METHODS[method](screen, runs, described, seed)
        runs = pd.concat([runs, new.merge(screen, on=INPUTS)], ignore_index=True)
    figures = runs.reindex(columns=["yield", "yield_lower", "yield_upper", "chance"])
    return {"runs": figures.to_dict("list"), "seconds": (time.process_time() - started) / ROUNDS}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for seed in range(SEEDS):
        for method in sys.argv[1:] or METHODS:
            for described in (False, True):
                case = {"method": method, "described": described, "seed": seed}
                recorded("screens", case, replay, method, described, seed)
