"""Forecasts: a prior of trend and seasons, found from the series and checked by backtests."""
