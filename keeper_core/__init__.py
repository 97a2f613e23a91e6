"""The keeper without a screen. `__all__` is the public API, and docs/scripting.md describes it.

Anything that is reached through a submodule may change between releases.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keeper_core.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        api = import_module("keeper_core.api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")


logging.getLogger(__name__).addHandler(logging.NullHandler())  # or Python prints warnings to stderr
