"""Networks with stochastic weights.

Each is written once, over an array module `xp`: JAX while training, NumPy when predicting.
"""
