"""Cells from text: numbers, dates and gaps, as people spell them."""
