"""Check a test's objects in one child, since a fork for each would cost more than most suites."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from .._run import printing
from .._run.forked_work import ChildSetup
from .._run.result import SerializerResult
from .._run.sources import Source
from .._system.channel import Channel, Send
from .._system.child import Child, Step, sender
from .._system.exits import ChildExit

Results = list[SerializerResult]


class Screen:
    """Its child serves one object after another, until one of them may have left damage."""

    def __init__(self, setups: Sequence[ChildSetup]) -> None:
        self.setups = setups
        self.child: Child | None = None
        for setup in setups:
            setup.before_fork()

    def results(self, setup: ChildSetup) -> Results | None:
        """Return the object's results, or None if they are left to a whole check."""
        answer = None
        try:
            # What goes wrong here does so again in the whole check, which knows what to make of it.
            with suppress(Exception):
                answer = self._ask(setup)
        finally:
            if answer is None:
                self.close()
        return answer

    def _ask(self, setup: ChildSetup) -> Results | None:
        original = setup.original
        child = self.child or Child.fork(partial(_serve, self.setups), original.options.timeout)
        self.child = child
        child.send(next(at for at, each in enumerate(self.setups) if each is setup))
        answer = next(message for message in child.messages() if type(message) is not Step)
        if not (type(answer) is ChildExit and answer.kind == "timeout"):
            return answer if type(answer) is list else None
        self.close()
        # A second try would take as long again.
        hang, root = answer.describe(child.step), original.search.root()
        blanks = (SerializerResult(codec.name, Source.CHILD) for codec in setup.codecs)
        return [blank.failing_at("timeout", root, hang, harmful=True) for blank in blanks]

    def close(self) -> None:
        child, self.child = self.child, None
        if child:
            child.close()


def _serve(setups: Sequence[ChildSetup], channel: Channel) -> None:
    send = sender(channel)
    for index in iter(channel.receive, None):
        send(_results(setups[index], send))


def _results(setup: ChildSetup, send: Send) -> Results | None:
    original, codecs = setup.original, {codec.name: codec for codec in setup.codecs}
    with setup.task_runner(send) as run:
        results = []
        for name in codecs:
            result = run(name)
            assert isinstance(result, SerializerResult)
            if result.is_harmful or result.entangled or result.source is not Source.CHILD:
                return None
            results.append(result)
        task = printing.task_for(original, results, codecs)
        printed = run(task) if task else printing.Printed([])
    assert isinstance(printed, printing.Printed)
    if printed.has_changed_it:
        return None
    return [printing.judge(original, result, printed) for result in results]
