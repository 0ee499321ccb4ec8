"""Let rank 0 reach each optimizer step first, since the folder is looked at when it does."""

from collections import Counter
from typing import Final

from .._system.child import Child
from .._system.real import time

_MOST_SECONDS: Final = 2  # then the ranks don't step together, as the stages of a pipeline don't
GIVEN_UP: Final = (
    f"a rank was over {_MOST_SECONDS} s ahead of rank 0 at an optimizer step, "
    "so a moment in one of its saves may count as one between saves"
)


class StepOrder:
    """Holds another rank at its step. It could begin the next save while rank 0 is still there."""

    def __init__(self, children: list[Child]) -> None:
        self.children, self.arrivals = children, Counter[Child]()
        self.held: dict[Child, float] = {}  # since when
        self.is_kept = True

    def arrive(self, child: Child) -> None:
        self.arrivals[child] += 1
        self.held[child] = time.monotonic()
        self.release()

    def release(self) -> None:
        """Answer each rank that need wait no longer."""
        now = time.monotonic()
        self.is_kept &= all(now < since + _MOST_SECONDS for since in self.held.values())
        for child in [*self.held]:
            if not self.is_kept or self.arrivals[child] <= self.arrivals[self.children[0]]:
                deadline = child.deadline + now - self.held.pop(child)
                child.send(None)
                child.deadline = deadline  # an answer doesn't start a run's time anew
