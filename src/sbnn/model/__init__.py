"""The fitted model: one posterior over functions, held and evaluated in NumPy."""
