"""Sizes past which sbnn refuses at once. docs/tables.md lists them."""

COLUMNS = 5_000
LEVELS = 1_000_000
# Under a stated prior each level is a feature.
STATED_LEVELS = 5_000
FEATURES = 20_000
# Of a target, whose square must be a float too; and of an input.
LARGEST_TARGET, LARGEST_INPUT = 1e150, 1e300
TARGETS = 32
CLASSES = 100
JOINT_ROWS = 10_000
UPDATE_ROWS = 3_000
HORIZON = SERIES = 100_000
# Series times steps ahead, and those times draws.
FORECAST_ROWS, DRAWN_VALUES = 10_000_000, 500_000_000
FILLED_ROWS = 50_000_000
INPUT_LEVELS = 100
# Of a campaign.
CAMPAIGN_INPUTS, GOALS, RUNS, BATCH = 100, 6, 5_000, 384
# Of a request to the server.
REQUEST_BYTES, RECORDS = 32_000_000, 100_000
WORKBOOK_BYTES = 2**30
MODEL_FILE_BYTES = 2**30
# Up to both of these a model keeps its rows, so that an update can go on with the fit.
KEPT_ROWS, KEPT_CELLS = 10_000, 2_000_000
