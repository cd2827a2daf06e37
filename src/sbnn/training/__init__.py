"""Training by the SELBO. Only this package imports JAX."""
