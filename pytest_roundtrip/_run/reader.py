"""Put the questions of `effects` in a guarded child, which may crash or hang on any of them."""

from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any, Final, NamedTuple, TypeVar

from .._system.channel import Send
from .._system.child import Step, run_in_child
from .._system.exits import ChildExit
from .._system.processes import ForkError
from .._system.real import time
from . import effects
from .effects import Answer, Part, Question
from .original import Original

T = TypeVar("T")
SECONDS: Final = 10  # for all the answers on one copy
_MOST_CHILDREN: Final = 3


class _Asking(NamedTuple):
    """Sent before each question, so that a crash can be laid to it."""

    key: Hashable


class Reader:
    """In the child: asks, unless the time is up or the question has ended an earlier child."""

    def __init__(
        self, original: Original, send: Send, deadline: float, fatal: dict[Hashable, Answer]
    ) -> None:
        self.original, self.send, self.deadline, self.fatal = original, send, deadline, fatal

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def ask(self, question: Question, part: Part, side: str) -> Answer:
        """`side` says whose part it is, such as the original's or a copy's."""
        if (key := (part.steps, question.name, side)) in self.fatal:
            return self.fatal[key]
        if self.is_late:
            return effects.NO_ANSWER
        self.send(_Asking(key))
        return effects.answer(self.original, question, part.obj)

    def difference(self, question: Question, first: Answer, second: Answer) -> str | None:
        return effects.difference(self.original, question, first, second)

    def contrast(self, question: Question, mine: Part, theirs: Part) -> tuple[str | None, Answer]:
        """Say how the copy's answer differs from the original's, if that is the same each time.

        Also returns the copy's answer, or the original's if it has none.
        """
        if (expected := self.ask(question, mine, "original")).record is None:
            return None, expected
        actual = self.ask(question, theirs, "copy")
        effect = self.difference(question, expected, actual)
        if effect and self.difference(question, expected, self.ask(question, mine, "original")):
            return None, actual
        return effect, actual


def read_in_child(original: Original, work: Callable[[Reader], Iterable[T]]) -> list[T]:
    """Return what `work` yields in a fork. After a crash it starts again, without that question.

    The list is shorter if no child got to the end.
    """
    deadline = time.monotonic() + min(SECONDS, original.options.timeout)
    fatal: dict[Hashable, Answer] = {}
    found: list[T] = []

    def serve(send: Send) -> None:
        for each in work(Reader(original, send, deadline, fatal)):
            send([each])
            send(Step("reading"))

    for _ in range(_MOST_CHILDREN):
        answers, asking = list[T](), None
        last: Any = None
        with suppress(ForkError):
            for last in run_in_child(serve, min(SECONDS, original.options.timeout)):
                answers += last if type(last) is list else []
                asking = last if type(last) is _Asking else asking
        found = max(answers, found, key=len)
        if type(last) is not ChildExit or asking is None:
            break
        is_crash = last.kind == "crash"
        fatal[asking.key] = Answer(None, f"{last.cause} on the copy alone" if is_crash else None)
    return found
