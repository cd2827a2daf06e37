"""Five years of monthly sea surface temperature in the eastern Pacific (NOAA), held out."""

import pandas as pd
from statsmodels.datasets import elnino

import sbnn

months = elnino.load_pandas().data.set_index("YEAR").loc[1985:].to_numpy().ravel()
dates = pd.date_range("1985", periods=len(months), freq="MS")
sea = pd.DataFrame({"month": dates, "temperature": months})

future = sbnn.forecast(sea[:-60], time="month", target="temperature", horizon=60)
print(*future.attrs["description"], sep="\n")

ax = sbnn.plots.plot_forecast(future, sea[:-60])
ax.plot(dates[-60:], months[-60:], "k.", markersize=3)
ax.figure.savefig("sea_temperature.png")
