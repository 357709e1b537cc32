"""`cached_property`, as Python has it from 3.12 on."""

import functools
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.version_info >= (3, 12):
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock of 3.11, which a forked child can inherit taken."""

        def __get__(self, instance, owner=None):
            """Work the value out, and keep it where it hides this descriptor."""
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
