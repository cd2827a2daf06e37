"""Sizes past which sbnn refuses at once. docs/tables.md lists them."""

COLUMNS = 5_000
LEVELS = 1_000_000
# Under a stated prior each level is a feature.
STATED_LEVELS = 5_000
FEATURES = 20_000
# The largest magnitude of a target, whose square must be a finite float too, and of an input.
LARGEST_TARGET, LARGEST_INPUT = 1e150, 1e300
TARGETS = 32
CLASSES = 100
JOINT_ROWS = 10_000
UPDATE_ROWS = 3_000
HORIZON = SERIES = 100_000
# For a forecast: series times steps ahead, and that product times draws.
FORECAST_ROWS, DRAWN_VALUES = 10_000_000, 500_000_000
FILLED_ROWS = 50_000_000
INPUT_LEVELS = 100
# For a campaign of experiments.
CAMPAIGN_LEVELS = 400
CAMPAIGN_INPUTS, GOALS, RUNS, BATCH = 100, 6, 5_000, 384
# For one request to the server.
REQUEST_BYTES, RECORDS = 32_000_000, 100_000
WORKBOOK_BYTES = 2**30
MODEL_FILE_BYTES = 2**30
# Within both of these limits a model keeps its rows, so that an update can continue the fit.
KEPT_ROWS, KEPT_CELLS = 10_000, 2_000_000
