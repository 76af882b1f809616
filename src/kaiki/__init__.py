"""Least-squares regression, right to the last digit: exact, by gradient descent or by SGD."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kaiki.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from kaiki import sklearn as sklearn
    from kaiki.names import *  # noqa: F403
else:
    # The names load on first use, so that the command line is ready for Ctrl-C before NumPy is.

    def __getattr__(name: str) -> Any:
        if name == "sklearn":
            return import_module("kaiki.sklearn")
        if name == "__all__" or not name.startswith("_"):
            public = import_module("kaiki.names")
            globals().update({key: getattr(public, key) for key in [*public.__all__, "__all__"]})
        if name not in globals():
            raise AttributeError(f"module 'kaiki' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*import_module("kaiki.names").__all__, "__version__"]
