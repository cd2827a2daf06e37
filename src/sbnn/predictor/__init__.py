"""What predicts: flat arrays, and a few functions of NumPy. Start at `predictor.py`."""
