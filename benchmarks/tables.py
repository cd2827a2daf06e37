"""Rewrite the tables in docs/benchmarks.md from `results/`. One without results is left as it is.

python -m benchmarks.tables
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import competitions, real_tables
from benchmarks.ablation import MAIN, REGIMES, VARIANTS
from benchmarks.forecast_ablation import VARIANTS as FORECAST_VARIANTS
from benchmarks.many_series import STAGES
from benchmarks.records import records
from benchmarks.screens import MARGIN
from benchmarks.side_by_side import SMALL_SPLITS
from benchmarks.targets import CLASSES, CLASSIFIERS, COUNTERS, ZEROS
from sbnn.evaluation import uci
from sbnn.evaluation.splits import SHIFTS

PAGE = Path("docs/benchmarks.md")
NAMES = {
    "default": "sbnn",
    "gaussian_process": "GPyTorch",
    "deep_ensemble": "deep ensemble",
    "cat_boost": "CatBoost",
    "ng_boost": "NGBoost",
}
PUBLISHED = {
    "boston": "2.59 / -2.32",
    "concrete": "4.15 / -2.83",
    "energy": "0.42 / -0.53",
    "wine": "0.61 / -0.87",
    "yacht": "0.30 / 0.14",
    "kin8nm": "0.06 / 1.41",
    "naval": "0.0002 / 8.40",
    "power": "3.19 / -2.60",
    "protein": "3.70 / -2.47",
}
PAPER = {
    "boston": "2.424 / -2.296",
    "concrete": "5.003 / -3.016",
    "energy": "0.408 / -0.824",
    "wine": "0.653 / -1.025",
}
Rows = Iterable[Iterable[object]]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")


def accuracy(runs: pd.DataFrame) -> str:
    return f"{number(runs['rmse'].mean())} / {runs['ll'].mean():.2f}"


def honesty(runs: pd.DataFrame, digits: int = 2) -> str:
    return f"{runs['ll'].mean():.{digits}f} ({runs['coverage'].mean():.0%})"


def across(
    runs: pd.DataFrame, by: str, order: Iterable[str], cell: Callable[[pd.DataFrame], str]
) -> list[str]:
    """A cell for each value of `by`, with the best LL in bold."""
    best = runs.groupby(by)["ll"].mean().idxmax()
    cells = {name: cell(own) for name, own in runs.groupby(by)}
    return [f"**{cells[name]}**" if name == best else cells.get(name, "not run") for name in order]


def fits(
    name: str | Iterable[str], splits: Iterable[str], methods: Iterable[str] = NAMES
) -> pd.DataFrame:
    runs, names = records(), [name] if isinstance(name, str) else list(name)
    return runs[
        runs["data"].isin(names) & runs["split"].isin(splits) & runs["method"].isin(methods)
    ]


def protocol() -> Rows:
    yield "set", "splits", "RMSE", "LL", "CRPS", "coverage", "published record"
    for name in uci.SETS:
        runs = fits(name, map(str, range(20)), ["default"])
        figures = (
            f"{number(runs[f].mean())} ± {runs[f].sem():.2g}" for f in ("rmse", "ll", "crps")
        )
        yield name, len(runs), *figures, f"{runs['coverage'].mean():.1%}", PUBLISHED[name]


def peers() -> Rows:
    yield "set", *NAMES.values(), "sbnn's coverage"
    for name in uci.SETS:
        runs = fits(name, SMALL_SPLITS if name in uci.SMALL else ["0"])
        coverage = runs.query("method == 'default'")["coverage"].mean()
        yield name, *across(runs, "method", NAMES, accuracy), f"{coverage:.1%}"


def shifted() -> Rows:
    peers = fits(uci.SMALL, SHIFTS, list(NAMES)[1:])
    runs = pd.concat([records("shifted").assign(method="default"), peers])
    yield "case", *NAMES.values()
    for name in uci.SMALL:
        for shift in SHIFTS:
            own = runs[(runs["data"] == name) & (runs["split"] == shift)]
            yield f"{name}, {shift}", *across(own, "method", NAMES, honesty)
    yield "mean", *across(runs, "method", NAMES, honesty)


def real() -> Rows:
    of_means = "RMSE", "best peer", "RMSE over the peer's"
    yield "table", "rows", *of_means, "pinball", "pinball over LightGBM's", "coverage"
    for name, runs in _real_runs():
        ours, best = runs.loc["sbnn"], runs["rmse"].drop("sbnn").idxmin()
        ratios = (ours[f] / runs[f][peer] for f, peer in (("rmse", best), ("pinball", "LightGBM")))
        rmse, pinball = (f"**{each:.3f}**" if each < 1 else f"{each:.3f}" for each in ratios)
        errors = number(ours["rmse"]), best, rmse, number(ours["pinball"]), pinball
        yield name, f"{ours['rows']:,.0f}", *errors, f"{ours['coverage']:.1%}"


def _real_runs() -> Iterable[tuple[str, pd.DataFrame]]:
    runs = records("real").set_index(["data", "method"])
    return ((name, runs.loc[name]) for name in real_tables.TABLES)


def real_ablation() -> Rows:
    runs = records("ablation").set_index(["variant", "regime", "data"])[["rmse", "pinball"]]
    yield "", *real_tables.KINDS, "tables with a higher RMSE"
    for variant in MAIN[1:]:
        logs = np.log(runs.loc[variant] / runs.loc["whole"]).loc[list(real_tables.KINDS)]
        changes = (np.expm1(logs.loc[kind].mean()) for kind in real_tables.KINDS)
        cells = ("{:+.1%} / {:+.1%}".format(*each) for each in changes)
        yield variant, *cells, f"{np.sum(logs['rmse'] > 1e-4)} of {len(logs)}"


def limits() -> Rows:
    yield "case", "rows", "fit, s", "peak GB", "RMSE", "the target's standard deviation", "coverage"
    for run in records("limits").sort_values(["rows", "case"]).itertuples():
        cost = number(run.seconds), f"{run.gigabytes:.2f}"
        coverage = "" if np.isnan(run.coverage) else f"{run.coverage:.1%}"
        yield run.case, f"{run.rows:,}", *cost, number(run.rmse), number(run.spread), coverage


def paper() -> Rows:
    yield "set", "splits", "`from_paper`", "its coverage", "its prior, exactly", "the paper"
    for name, published in PAPER.items():
        runs, exact = (fits(name, map(str, range(20)), [each]) for each in ("paper", "paper_prior"))
        coverage = f"{runs['coverage'].mean():.0%}"
        yield name, len(runs), accuracy(runs), coverage, accuracy(exact), published


def ablation() -> Rows:
    runs = records("ablation").set_index(["variant", "regime", "data"]).sort_index()
    yield "", *REGIMES, "standard RMSE"
    for variant in VARIANTS:
        ratios = runs.loc[variant, "standard"]["rmse"] / runs.loc["whole", "standard"]["rmse"]
        cells = (honesty(runs.loc[variant, regime], 3) for regime in REGIMES)
        yield variant, *cells, f"{np.expm1(np.log(ratios).mean()):+.1%}"


def updates() -> Rows:
    yield (
        "set",
        "no update",
        "20 updates",
        "the same without rows",
        "new fit",
        "least gain",
        "a batch, over a fit's time",
    )
    for name, runs in records("updates").groupby("data"):
        means = (
            f"{runs[column].mean():.3f}"
            for column in ("no update", "updated", "without rows", "new fit")
        )
        least = (runs[["updated", "without rows"]].min(axis=1) - runs["no update"]).min()
        yield name, *means, f"{least:+.3f}", f"{runs['time'].mean():.2f}"


def compact() -> Rows:
    yield "tables", "RMSE", "LL", "coverage", "CPU s, exact and compact", "largest file, MB"
    runs = records("distillation")
    tables = runs.groupby(["suite", "data"], sort=False).mean()
    tables["rmse"] = tables["rmse"] / tables["exact_rmse"] - 1
    tables["ll"] -= tables["exact_ll"]
    groups = {name: tables.loc["uci"].loc[[name]] for name in uci.SETS}
    groups |= {"ten shifted splits": tables.loc["shifted"], "25 real tables": tables.loc["real"]}
    for name, group in (groups | {"twelve of classes": tables.loc["classes"]}).items():
        mean = group.mean()
        rmse, coverage = f"{mean['rmse']:+.1%}", f"{mean['coverage']:.1%}"
        yield (
            name,
            "" if np.isnan(mean["rmse"]) else rmse,
            f"{mean['ll']:+.3f}",
            "" if np.isnan(mean["coverage"]) else coverage,
            f"{mean['exact_seconds']:.0f} + {mean['seconds']:.0f}",
            f"{group['megabytes'].max():.1f}",
        )


def zeros() -> Rows:
    yield "table", *COUNTERS
    for name in ZEROS:
        runs = records("zeros").query("data == @name").eval("square = rmse**2")
        means = runs.groupby("method").mean(numeric_only=True).loc[list(COUNTERS)]
        lls = ("" if np.isnan(ll) else f" / {ll:.2f}" for ll in means["ll"])
        cells = map(str.__add__, lowest_in_bold(means["square"] ** 0.5, "{:,.4g}"), lls)
        yield name, *cells


def classes() -> Rows:
    yield "table", "rows", "classes", *CLASSIFIERS
    for name in CLASSES:
        runs = records("classes").query("data == @name")
        losses = runs.pivot(index="fold", columns="method", values="log_loss").dropna().mean()
        size = f"{runs['rows'].max():,}", runs["classes"].max()
        yield name, *size, *lowest_in_bold(losses[list(CLASSIFIERS)], "{:.4f}")


def lowest_in_bold(values: pd.Series, form: str) -> list[str]:
    return [(f"**{form}**" if each == values.min() else form).format(each) for each in values]


def several() -> Rows:
    yield "table", "target", "joint", "alone", "change", "time, over one target's"
    for name, runs in records("several").groupby("data"):
        joint, alone = (
            np.sqrt(np.mean(runs[side].tolist(), axis=0)) for side in ("joint", "alone")
        )
        times = [f"{runs['time'].mean():.2f}", *[""] * len(joint)]
        for target, ours, own, time in zip(
            runs["targets"].iloc[0], joint, alone, times, strict=False
        ):
            yield name, target, number(ours), number(own), f"{ours / own - 1:+.1%}", time


def censored() -> Rows:
    yield "rows", "bias", "RMSE", "coverage"
    for hidden, runs in records("censored").groupby("censored"):
        bias = f"{runs['bias'].mean():+.3f} ± {runs['bias'].sem():.3f}"
        rest = number(runs["rmse"].mean()), f"{runs['coverage'].mean():.1%}"
        yield "half censored" if hidden else "all exact", bias, *rest


def tuning() -> Rows:
    yield "set", "λ found", "gain in held-out LL", "gain in test LL"
    for run in records("tuning").itertuples():
        yield run.data, f"{run.kl_weight:.2g}", f"{run.held_out_gain:+.3f}", f"{run.test_gain:+.3f}"


def command() -> Rows:
    yield "rows", "sbnn, CPU s", "CatBoost, CPU s", "ratio"
    for run in records("command").sort_values("rows").itertuples():
        yield f"{run.rows:,}", number(run.sbnn), number(run.peer), f"{run.sbnn / run.peer:.1f}"


def speed() -> Rows:
    yield "work", "set", "sbnn, s", "peer, s", "ratio"
    for run in records("speed").sort_values("work", kind="stable").itertuples():
        yield run.work, run.data, number(run.sbnn), number(run.peer), f"{run.sbnn / run.peer:.2f}"


def scale() -> Rows:
    yield (
        "method",
        "rows",
        "fit, s",
        "peak GB",
        "LL below the truth's",
        "rows predicted a second",
        "one row, ms",
    )
    for run in records("scale").sort_values(["rows", "seconds"]).itertuples():
        cost = number(run.seconds), f"{run.gigabytes:.2f}", f"{run.true_ll - run.ll:.3f}"
        yield (
            run.method,
            f"{run.rows:,}",
            *cost,
            number(round(run.rows_per_second, -3)),
            f"{run.one_row_ms:.2f}",
        )


def serving() -> Rows:
    many, one, graph = (records(topic).iloc[0] for topic in ("many_rows", "one_record", "graph"))
    yield "work", "sbnn", "over CatBoost's"
    for name, key in {"mean and spread": "both", "the mean alone": "mean"}.items():
        rate = f"{round(many[key], -3):,.0f} rows a second"
        yield f"{name}, on the million-row table", rate, f"{many[key] / many['peer']:.2f}"
    yield "one record of 26 mixed columns, the mean", f"{1000 * one['mean']:.1f} ms", ""
    yield "the same, with the spread", f"{1000 * one['both']:.1f} ms", ""
    yield "import, load and a first prediction", f"{one['start']:.2f} s", ""
    yield "1,000 joint draws at 20,000 rows", f"{one['draws']:.1f} s", ""
    yield "the endpoint, one record on an open connection", f"{1000 * one['endpoint']:.1f} ms", ""
    for name, key in {"Python": "python", "ONNX Runtime": "onnx"}.items():
        rate = f"{round(graph[key], -3):,.0f} rows a second"
        yield f"all answers on the mixed columns, in {name} on one core", rate, ""


def explanations() -> Rows:
    yield "1,000 rows of 26 columns", "seconds", "error"
    for name, (seconds, error) in records("explanations")["runs"][0].items():
        yield name, number(seconds), f"{error:.1%}"


def functions() -> Rows:
    figures = ["segments", "contrasts"]
    yield "rows", "signal", "fits", *figures, "error over the GLM's"
    for (rows, signal), runs in records("functions").groupby(["rows", "signal"]):
        error = runs["error over the GLM's"].median()
        yield (
            f"{rows:,}",
            signal,
            len(runs),
            *map("{:.0%}".format, runs[figures].mean()),
            f"{error:.2f}",
        )


def forecasts() -> Rows:
    methods = ["sbnn", "ETS", "SARIMA", "scikit-learn GP"]
    yield "series", *methods
    for name, runs in records("forecasts").groupby("data"):
        yield (
            name,
            *across(
                runs,
                "method",
                methods,
                lambda own: f"{number(own['rmse'].mean())} / {honesty(own)}",
            ),
        )


def contests() -> Rows:
    yield "", "method", "yearly", "quarterly", "monthly", "all", "mean's MASE", "coverage", "CPU s"
    for name, runs in records("competitions").groupby("data"):
        for method, (scores, seconds) in competitions.compared(name, runs).items():
            parts = [*(own.mean() for own in scores), total := pd.concat(scores).mean()]
            cells = (f"{own['mase']:.3f} / {own['interval score']:.2f}" for own in parts)
            of_mean, coverage = total["mean's mase"], total["coverage"]
            yield name, method, *cells, f"{of_mean:.3f}", f"{coverage:.1%}", number(seconds)


def hierarchies() -> Rows:
    methods, runs = (
        ["sbnn", "Chronos-2", "reconciled ETS"],
        records("hierarchies").explode("levels"),
    )
    runs = runs.reset_index(drop=True).join(pd.DataFrame(runs["levels"].tolist()))
    means = runs.groupby(["level", "set", "method"])[["loss", "sum", "coverage"]].mean()
    means["score"] = means["loss"] / means["sum"]
    yield "scored", "set", *methods
    for level in ("series", "groups", "total"):
        own = means.loc[level, ["score", "coverage"]].unstack()
        overall = {"score": np.exp(np.log(own["score"]).mean()), "coverage": own["coverage"].mean()}
        own.loc["all"] = pd.concat(overall)
        for name, row in own.iterrows():
            yield (
                level,
                name,
                *(f"{row['score', m]:.4f} ({row['coverage', m]:.0%})" for m in methods),
            )


def forecast_ablation() -> Rows:
    runs = records("forecast_ablation").set_index(["variant", "step", "data"])["pinball"]
    changes = np.log(runs / runs["whole"]).groupby(["variant", "step"]).mean()
    steps = [*competitions.STEPS, "daily"]
    yield "", *steps
    for variant in list(FORECAST_VARIANTS)[1:]:
        yield variant, *(f"{np.expm1(changes[variant, step]):+.1%}" for step in steps)


def many_series() -> Rows:
    yield "series", *(f"{stage}, s" for stage in STAGES), "peak GB", "coverage"
    for run in records("many_series").sort_values("series").itertuples():
        cost = *(number(getattr(run, stage)) for stage in STAGES), f"{run.gigabytes:.2f}"
        yield f"{run.series:,}", *cost, f"{run.coverage:.1%}"


def demand() -> Rows:
    yield "method", "MAPE", "coverage", "CPU s an origin"
    for method, own in records("demand").drop(columns="day").groupby("method").mean().iterrows():
        yield method, f"{own['MAPE']:.2%}", f"{own['coverage']:.0%}", number(own["seconds"])


def totals() -> Rows:
    runs, speeds = records("totals").drop(columns="seed"), records("totals_speed").set_index("kind")
    yield "target", *runs.columns[1:], "a million rows: `predict`, s", "`total`, s"
    for kind, own in runs.groupby("kind").mean().iterrows():
        shares = (f"{share:.0%}" for share in own.iloc[:2])
        yield kind, *shares, f"{own.iloc[2]:.2f}", *map(number, speeds.loc[kind])


def formulas() -> Rows:
    groups = records("formulas").groupby("rows")
    questions = "parameters", "inverse", "default's inverse"
    yield "rows", *questions
    for rows, own in groups:
        figures = ((own[f"{q} covered"].mean(), own[f"{q} width"].median()) for q in questions)
        yield rows, *(f"{covered:.0%} ({width:.2f})" for covered, width in figures)


def experiments() -> Rows:
    methods = ["sbnn", "BoTorch", "random"]
    yield "problem", *methods, "sbnn, CPU s a round", "BoTorch, CPU s a round"
    for name, runs in records("experiments").groupby("data"):
        own = runs.groupby("method")
        regrets = (f"{own['regret'].mean()[m]:.3g} ± {own['regret'].sem()[m]:.2g}" for m in methods)
        yield name, *regrets, *(f"{own['seconds'].mean()[m]:.1f}" for m in methods[:2])


def screens() -> Rows:
    yield (
        "method",
        "descriptors",
        *(f"regret at {n}" for n in (20, 30, 50)),
        "coverage",
        "in the first round",
        "CPU s a round",
    )
    for (method, described), own in records("screens").groupby(["method", "described"]):
        runs = pd.concat(map(pd.DataFrame, own["runs"]), keys=own["seed"]).astype(float)
        regrets = 100 - runs["yield"].unstack().cummax(axis=1)[[19, 29, 49]]
        held = runs["yield"].between(runs["yield_lower"], runs["yield_upper"]).unstack().to_numpy()
        covered = (f"{held[:, 10:end].mean():.0%}" * (method == "sbnn") for end in (50, 15))
        shown = (f"{regrets[n].mean():.1f} ± {regrets[n].sem():.1f}" for n in regrets)
        if not (method == "random" and described):
            yield (
                method,
                "yes" if described else "no",
                *shown,
                *covered,
                f"{own['seconds'].mean():.1f}",
            )


def chances() -> Rows:
    rounds = pd.DataFrame(
        (runs["chance"][at], max(runs["yield"][at : at + 5]) > max(runs["yield"][:at]) + MARGIN)
        for runs in records("screens").query("method == 'sbnn'")["runs"]
        for at in range(10, 50, 5)
    )
    yield "stated chance", "rounds", "their mean chance", "share that gained"
    for span, own in rounds.groupby(
        pd.cut(rounds[0], [0, 0.05, 0.5, 0.75, 1], include_lowest=True)
    ):
        chances = f"{max(span.left, 0):.0%} to {span.right:.0%}"
        yield chances, len(own), *(f"{mean:.0%}" for mean in own.mean())


def images() -> Rows:
    yield "images", "method", "accuracy", "log loss", "AUC", "CPU s"
    for names, own in records("images").groupby(["data", "method"]):
        figures = (f"{own[name].mean():.3f}" for name in ("accuracy", "log loss", "AUC"))
        yield *names, *figures, f"{own['seconds'].mean():.0f}"


def bandit() -> Rows:
    yield "method", "regret", "CPU ms a round"
    for method, own in records("bandit").groupby("method"):
        regret = f"{own['regret'].mean():.0f} ± {own['regret'].sem():.0f}"
        yield method, regret, f"{1e3 * own['seconds'].mean():.1f}"


def markdown(match: re.Match[str]) -> str:
    try:
        header, *rows = (list(map(str, row)) for row in globals()[match[1]]())
    except (LookupError, NameError, ValueError):
        rows = []
    if not rows:
        print(f"No results for {match[1]}.")
        return match[0]
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    return "\n".join([f"<!-- {match[1]} -->\n", *lines, "\n<!-- end -->"])


if __name__ == "__main__":
    tables = re.compile(r"<!-- (\w+) -->.*?<!-- end -->", re.DOTALL)
    PAGE.write_text(tables.sub(markdown, PAGE.read_text("utf-8")), "utf-8")
