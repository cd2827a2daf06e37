from pathlib import Path
from typing import Annotated

from typer import Option

from sbnn.cli.options import Json, Overwrite, Seed
from sbnn.cli.output import print_json, say, score_lines
from sbnn.cli.replacing import is_picture, protect

_PICTURE = Path("sbnn-demo.png")


def command(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A picture.")] = _PICTURE,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit, score and plot scikit-learn's diabetes data."""
    from matplotlib.figure import Figure
    from sklearn.datasets import load_diabetes
    from sklearn.model_selection import train_test_split

    from sbnn import SBNNRegressor, plots
    from sbnn.distributions import score

    plots.check_picture(output)
    protect(output, is_picture, [], overwrite)
    (X, y), target = load_diabetes(return_X_y=True, as_frame=True, scaled=False), "progression"
    X_train, X_test, y_train, y_test = train_test_split(X, y.rename(target), random_state=seed)
    model = SBNNRegressor(verbose=True, random_state=seed).fit(X_train, y_train)
    predictive, observed = model.predict_dist(X_test), y_test.to_numpy()
    mean = predictive.mean()
    scores = {"out of fold": vars(model.scores_), "test rows": vars(score(predictive, observed))}

    left, right = map(plots.new_axes, Figure((11, 4.4), layout="constrained").subplots(1, 2))
    plots.predicted_against_observed(left, observed, mean, predictive.interval(), target)
    plots.plot_effect(model, "bmi", margin=0.6, ax=right).legend(frameon=False)
    left.set_title("Patients that the fit did not see")
    right.set_title("One column's effect, past the patients seen (ticks)")
    plots.save_picture(left, output)
    if as_json:
        return print_json({"scores": scores, "plot": str(output)})
    patients = f"{len(y_train)} patients to fit, {len(y_test)} to test"
    say(f"Diabetes progression after a year (Efron et al., 2004): {patients}.")
    print("", *score_lines("", scores), "", sep="\n")
    next_step = "sbnn fit DATA.csv --target COLUMN -o model.sbnn"
    return say(f"Saved {output}. Next, on your own table: {next_step}")
