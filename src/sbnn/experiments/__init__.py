"""Planning rounds of experiments, from no runs to the best recipe."""
