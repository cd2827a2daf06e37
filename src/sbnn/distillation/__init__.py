"""From the exact posterior to a compact one that holds no row. Start at `distil.py`."""
