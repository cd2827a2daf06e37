"""Features from cells: what a fit learns of each column."""
