"""The code that predicts, from flat arrays and in NumPy alone. Start at `predictor.py`."""
