"""The stages of a fit, in order. Start at `stages.py`."""
