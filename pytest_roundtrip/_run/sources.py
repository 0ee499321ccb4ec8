"""Where a serializer's verdict comes from, and why."""

from collections.abc import Iterable, Iterator
from enum import Enum

from .._report.render import names


class Source(Enum):
    CHILD = "a child ran it"
    TEST_PROCESS = "it can do no harm, or the test asked for no guard"

    # A child saw it do no harm, but only the test's process can give the verdict.
    CHILD_WITHOUT_DEVICE = "the object is on a device"
    CHILD_WITH_OTHER_PID = "a hook asked for the id of the process"

    # No child could try it. The value is the reason that the report gives.
    NO_FORK = "this system has no fork"
    FORK_REFUSED = "the system refused a new process"
    NEEDS_DEVICE = "a hook needs a device or a system library that a forked child can't use"
    NEEDS_THREADS = "a hook waits for one of the test's threads"
    NEEDS_PROCESS_GROUP = "it needs the test's process group"

    @property
    def is_unguarded(self) -> bool:
        return not (self is Source.TEST_PROCESS or self.name.startswith("CHILD"))


def remarks(sources: Iterable[tuple[str, Source]]) -> Iterator[str]:
    """Say what ran without the guard, and why. Each source comes with the name of what ran."""
    unguarded: dict[Source, dict[str, None]] = {}
    for name, source in sources:
        if source.is_unguarded:
            unguarded.setdefault(source, {})[name] = None
    for source, ran in unguarded.items():
        yield f"{names(ran)} ran without the crash guard, because {source.value}"
