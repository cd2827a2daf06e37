"""Training by the SELBO, in JAX or, for short runs, in NumPy."""
