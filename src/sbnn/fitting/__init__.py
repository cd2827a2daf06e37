"""The stages that take a table to a fitted model. `sbnn.recipes` puts them in order."""
