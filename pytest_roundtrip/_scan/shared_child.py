"""One child for all of a test's objects, since a fork for each would cost more than most suites."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from .._run.forked import Borrow
from .._run.forked_work import ChildSetup, start_child
from .._system.child import Child


class SharedChild:
    """It serves one object after another. A check ends it if an object may have left damage."""

    def __init__(self, setups: Sequence[ChildSetup]) -> None:
        self.setups = setups
        self.child: Child | None = None
        self.first = 0  # the number of the object that the child began with

    @contextmanager
    def lent_for(self, number: int) -> Iterator[Borrow]:
        try:
            yield partial(self._ready_for, number)
        except BaseException:
            self.close()  # it may be in the middle of a task
            raise
        if self.child and not self.child.is_waiting:
            self.close()

    def _ready_for(self, number: int) -> Child:
        if self.child:
            self.child.send(number - self.first)
        else:
            self.child, self.first = start_child(self.setups[number:]), number
        return self.child

    def close(self) -> None:
        child, self.child = self.child, None
        if child:
            child.close()
