"""Examine one dump, in whichever process: load it, then record, print, use and drop the copy."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._guard.steps import DROP, LOAD, OWN_WORK_SECONDS, READING_COPY, USE
from .._snapshot.model import Recording
from .._use import probes
from .._use.probes import Probed
from .._use.runner import Used
from .guard import Guard


class Trial(NamedTuple):
    """What is to be done with a copy that has been recorded."""

    to_print: Recording | None = None
    use: Callable[[Any], Used | None] | None = None


class Examined(NamedTuple):
    error: BaseException | None = None  # of the load
    probed: tuple[Probed, ...] = ()
    used: Used | None = None


def examine(
    load: Callable[[], tuple[Any, BaseException | None]],
    record: Callable[[Any], Trial],
    guard: Guard,
) -> Examined:
    """`record` reads the copy. Only the result holds any part of the copy afterwards."""
    guard.step(LOAD)
    copy, error = load()
    if error is not None:
        guard.on_error(error)
        return Examined(error)

    guard.step(READING_COPY, OWN_WORK_SECONDS)
    trial, probed, used = record(copy), [], None
    if trial.to_print is not None:
        probed = probes.run(trial.to_print, lambda action: guard.step(f"{action} the copy"))
    if trial.use is not None:
        guard.step(USE)
        used = trial.use(copy)

    guard.before_drop(copy)
    guard.step(DROP)
    return Examined(None, tuple(probed), used)
