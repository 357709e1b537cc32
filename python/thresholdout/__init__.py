"""A holdout set that is safe to reuse, with the screening and regression that lead up to it."""

import lazy_loader

from . import _core

__version__ = _core.VERSION

# The names in __init__.pyi load on first use, so a command or a script pays only for what it calls.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
