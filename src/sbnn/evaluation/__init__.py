"""Judging a model: splits, benchmarks, tuning, plots and the report."""
