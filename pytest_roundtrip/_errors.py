"""Errors that are not findings: the check itself could not be made."""

from collections.abc import Iterable


class OptionError(ValueError):
    """An option has a value that cannot be used, or doesn't fit the object."""


class UnknownOptionError(OptionError, TypeError):
    """A keyword is not an option here; a TypeError, as for any Python call."""


class NothingToRunError(OptionError):
    """The test and the command line name nothing in common."""


class GraphTooLargeError(ValueError):
    """The object has more parts than `max_objects` allows."""


class AdapterError(RuntimeError):
    """A function given to `register_adapter` failed."""


class CheckerError(RuntimeError):
    """The plugin itself failed to read a part. The message has the part's path."""


class WorkerError(RuntimeError):
    """The other interpreter could not be given its job."""


class StoreError(AssertionError):
    """Stored pickles are missing, damaged or can't be written. The message names the file."""


def unknown(what: str, value: object, valid: Iterable[object]) -> OptionError:
    return OptionError(f"unknown {what} {value!r}; choose from {', '.join(map(str, valid))}")
