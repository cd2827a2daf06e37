"""Runs of sbnn beside its peers. Start each from the root of the checkout, with `python -m`."""
