"""Import what a check needs before a test can mock what the import calls, or is timed for it."""

from contextlib import suppress

from . import _libraries
from ._serializers import registry


def warm_up() -> None:
    """An import that fails here fails again in the check that needs it, which reports it."""
    for name in registry.expand(["default"]):
        with suppress(Exception):
            registry.get(name)
    with suppress(Exception):
        _libraries.load_for_children()
