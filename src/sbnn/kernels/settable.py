"""scikit-learn's protocol for nested settings, without the import of scikit-learn."""

import inspect
from typing import Any, Self

from sbnn.errors import InputError, listed


class Settable:
    """Its settings are the arguments of `__init__`, kept under their own names."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        _, *arguments = inspect.signature(type(self).__init__).parameters.values()
        names = (argument.name for argument in arguments if argument.kind < argument.VAR_KEYWORD)
        settings = {name: getattr(self, name) for name in sorted(names)}
        for name, value in list(settings.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                settings |= {f"{name}__{inner}": own for inner, own in value.get_params().items()}
        return settings

    def set_params(self, **settings: Any) -> Self:
        # Sorted, so that `prior` is replaced before `prior__lengthscale` is set.
        for path, value in sorted(settings.items()):
            name, _, inner = path.partition("__")
            if name not in (known := self.get_params(deep=False)):
                raise InputError(f"Invalid parameter {name!r}: {self!r} has {listed(known)}.")
            if inner:
                known[name].set_params(**{inner: value})
            else:
                setattr(self, name, value)
        return self
