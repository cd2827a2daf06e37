"""The errors and the warning that sbnn raises on purpose."""


class SbnnError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(SbnnError, ValueError):
    """Data or a setting that cannot be used as given."""


class ModelFileError(SbnnError, ValueError):
    """A model file that is damaged, foreign, or written by a newer release."""


class DivergenceError(SbnnError, RuntimeError):
    """A fit whose numbers stopped being finite."""


class SbnnWarning(UserWarning):
    """Something in the data that deserves a look, though the work went on."""
