"""One module per outside format, each yielding rows of a plane's table.

The names here are all that another package needs to add a format. Each is imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ruhroh_assets.core.faults import Fault
    from ruhroh_assets.readers.base import Item, LeftOut, Reader, SourceFile, SourceSettings, Unit
    from ruhroh_assets.technical.runs import Run

__all__ = ["Fault", "Item", "LeftOut", "Reader", "Run", "SourceFile", "SourceSettings", "Unit"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "technical.runs" if name == "Run" else "readers.base"
    return getattr(importlib.import_module(f"ruhroh_assets.{home}"), name)
