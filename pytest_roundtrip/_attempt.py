"""Run code that may raise anything, and keep the exception as a value."""

from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, Final

_SERIALIZER_PACKAGES: Final = frozenset({"pickle", "copyreg", "copy", "dill", "cloudpickle"})


def attempt(action: Callable[..., Any], *args: object) -> tuple[Any, BaseException | None]:
    try:
        return action(*args), None
    except BaseException as error:
        if _controls_the_run(error):
            raise
        return None, error


def _controls_the_run(error: BaseException) -> bool:
    # Test runners skip and time out through OutcomeException; it is known here only by name.
    names = {base.__name__ for base in type(error).__mro__}
    is_outcome = isinstance(error, KeyboardInterrupt) or "OutcomeException" in names
    return is_outcome or is_out_of_device_memory(error)


def is_out_of_device_memory(error: BaseException) -> bool:
    """That says nothing about the object, so it is never a finding."""
    return any(base.__name__ == "OutOfMemoryError" for base in type(error).__mro__)


def is_machinery(frame: FrameType) -> bool:
    """Whether the frame belongs to a serializer or to the checker."""
    module = str(frame.f_globals.get("__name__"))
    return module.partition(".")[0] in _SERIALIZER_PACKAGES or module.startswith(
        ("pytest_roundtrip._", "torch.serialization")
    )


def entries(error: BaseException) -> list[TracebackType]:
    found, entry = [], error.__traceback__
    while entry is not None:
        found.append(entry)
        entry = entry.tb_next
    return found


def functions_of(error: BaseException) -> tuple[tuple[str, int], ...]:
    """Return the file and first line of each function that the error came through, once each."""
    frames = (entry.tb_frame for entry in entries(error) if not is_machinery(entry.tb_frame))
    return tuple(dict.fromkeys((f.f_code.co_filename, f.f_code.co_firstlineno) for f in frames))


def without_machinery(error: BaseException) -> BaseException:
    """Cut the serializer's frames from the traceback, and keep the hook that raised."""
    kept = [entry for entry in entries(error) if not is_machinery(entry.tb_frame)][-8:]
    traceback = None
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno or 0)
    if isinstance(error.__cause__, RecursionError):
        without_machinery(error.__cause__)
    return error.with_traceback(traceback)


def from_the_users_frame(error: BaseException) -> BaseException:
    """Cut the checker's own frames from the start of the traceback."""
    return error.with_traceback(
        next((e for e in entries(error) if not is_machinery(e.tb_frame)), None)
    )
