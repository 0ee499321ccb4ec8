"""Keep a check's time out of Hypothesis's deadline, which is meant for the code under test."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ._system.real import time

# Hypothesis has no public way to stop its clock. It does leave out the time counted here.
_MODULE, _COUNTER = "hypothesis.internal.conjecture.junkdrawer", "_gc_cumulative_time"


@contextmanager
def clock_stopped() -> Iterator[None]:
    module = sys.modules.get(_MODULE)
    before, start = getattr(module, _COUNTER, None), time.monotonic()
    try:
        yield
    finally:
        if before is not None:
            setattr(module, _COUNTER, before + time.monotonic() - start)
