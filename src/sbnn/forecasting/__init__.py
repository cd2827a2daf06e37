"""Forecasts: a structured prior for each series, and networks that learn across them."""
