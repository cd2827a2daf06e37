"""Distributions over latent functions. Each file is one `Process`, often made from another."""
