"""Regression with error bars you can trust."""
