"""Check all of a test's objects in one child. Only one that needs more gets children of its own."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from .._run import printing
from .._run.forked_work import ChildSetup
from .._run.result import SerializerResult
from .._run.sources import Source
from .._system.channel import Channel, Send
from .._system.child import Child, Step, sender

Results = list[SerializerResult]


def screen(setups: Sequence[ChildSetup], timeout: float) -> Iterator[Results | None]:
    """Yield each object's results, or None where they are left to a whole check."""
    done = 0
    while done < len(setups):
        answers = _ask_a_child(setups[done:], timeout)
        yield from answers
        done += len(answers)


def _ask_a_child(setups: Sequence[ChildSetup], timeout: float) -> list[Results | None]:
    """Return the answers up to the first object that the child can't settle, which is the last."""
    answers: list[Results | None] = []
    for setup in setups:
        setup.before_fork()
    # Whatever goes wrong here goes wrong again in the whole check, which knows what to make of it.
    with suppress(Exception), Child.fork(partial(_serve, setups), timeout) as child:
        for message in child.messages():
            if type(message) is list:
                answers.append(message)
            elif type(message) is not Step:
                break
    return answers if len(answers) == len(setups) else [*answers, None]


def _serve(setups: Sequence[ChildSetup], channel: Channel) -> None:
    send = sender(channel)
    for setup in setups:
        if (results := _results(setup, send)) is None:
            return
        send(results)


def _results(setup: ChildSetup, send: Send) -> Results | None:
    original, codecs = setup.original, {codec.name: codec for codec in setup.codecs}
    with setup.task_runner(send) as run:
        results = []
        for name in codecs:
            result = run(name)
            assert isinstance(result, SerializerResult)
            if result.is_harmful or result.source is not Source.CHILD:
                return None
            results.append(result)
        task = printing.task_for(original, results, codecs)
        printed = run(task) if task else printing.Printed([])
    assert isinstance(printed, printing.Printed)
    if printed.has_changed_it:
        return None
    return [printing.judge(original, result, printed) for result in results]
