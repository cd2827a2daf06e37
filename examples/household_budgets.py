"""Food spending by income in 235 Belgian households (Engel, 1857).

Richer households differ more, and there are few of them. The band shows both.
"""

from statsmodels.datasets import engel

import sbnn

households = engel.load_pandas().data
model = sbnn.SBNNRegressor(random_state=0).fit(households[["income"]], households["foodexp"])
print(model.scores_)

ax = sbnn.plots.plot_effect(model, "income", margin=0.02)
ax.plot(households["income"], households["foodexp"], "k.", markersize=3)
ax.figure.savefig("household_budgets.png")
