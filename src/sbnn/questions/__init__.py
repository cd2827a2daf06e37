"""Why a model predicts what it does, what a change would do, and whether it still holds."""
