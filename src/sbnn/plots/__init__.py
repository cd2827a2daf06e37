"""Pictures of a prior, a fit, a forecast and a campaign. Each returns Matplotlib axes."""

from sbnn.plots.campaigns import plot_campaign
from sbnn.plots.drawing import ACCENT as ACCENT
from sbnn.plots.drawing import INK as INK
from sbnn.plots.drawing import MUTED as MUTED
from sbnn.plots.drawing import band as band
from sbnn.plots.drawing import check_picture as check_picture
from sbnn.plots.drawing import label as label
from sbnn.plots.drawing import new_axes as new_axes
from sbnn.plots.drawing import predicted_against_observed as predicted_against_observed
from sbnn.plots.drawing import save_picture as save_picture
from sbnn.plots.explanations import plot_explanation
from sbnn.plots.forecasts import plot_components, plot_forecast
from sbnn.plots.models import plot_effect, plot_prior, plot_training
from sbnn.plots.questions import plot_inversion, plot_totals

__all__ = ["plot_campaign", "plot_effect", "plot_forecast", "plot_prior", "plot_training"]
__all__ += ["plot_components", "plot_explanation", "plot_inversion", "plot_totals"]
