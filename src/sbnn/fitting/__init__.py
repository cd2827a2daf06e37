"""From a table to a fitted model: the stages, and the recipes that configure them."""
