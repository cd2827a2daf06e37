"""Sizes past which sbnn refuses at once. docs/tables.md lists them."""

COLUMNS = 5_000
LEVELS = 5_000
FEATURES = 20_000
JOINT_ROWS = 10_000
UPDATE_ROWS = 3_000
HORIZON = 100_000
MODEL_FILE_BYTES = 2**30
