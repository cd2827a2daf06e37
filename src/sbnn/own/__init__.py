"""Training a network of the user's own, and reading inputs through it."""
