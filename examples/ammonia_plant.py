"""Which settings would teach us most about a plant's ammonia loss, after 21 days of running?

The data is Brownlee's (1965).
"""

from itertools import product

import pandas as pd
from matplotlib.figure import Figure
from statsmodels.datasets import stackloss

import sbnn

days, inputs = stackloss.load_pandas().data, ["AIRFLOW", "WATERTEMP"]
model = sbnn.SBNNRegressor(random_state=0).fit(days[inputs], days["STACKLOSS"])
settings = pd.DataFrame(product(range(50, 81), range(17, 28)), columns=inputs)
batch = settings.iloc[sbnn.suggest(model, settings, n=4, goal="learn")]
print(batch)

ax = Figure(layout="constrained").subplots()
doubt = ax.tricontourf(
    *settings.T.to_numpy(), model.predict_dist(settings).model_std(), cmap="Blues"
)
ax.plot(*days[inputs].T.to_numpy(), "ko", label="tried", clip_on=False)
ax.plot(*batch.T.to_numpy(), "r*", markersize=14, label="suggested", clip_on=False)
ax.set(xlabel="air flow", ylabel="cooling water temperature")
ax.figure.colorbar(doubt, label="uncertainty about the loss")
ax.legend(loc="upper center")
ax.figure.savefig("ammonia_plant.png")
