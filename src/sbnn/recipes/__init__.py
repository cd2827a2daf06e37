"""The stages of a fit, in order. Each recipe is a module with a function `fit`."""
