"""A serializer as users give it, and as the pipeline runs it."""

import copyreg
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

from .._errors import OptionError


@dataclass(frozen=True)
class Serializer:
    """A format of your own. It goes straight into `serializers=[...]`.

    Args:
        name: One word, for reports, test ids and the keys of `xfail`. Letter case is ignored.
        dumps: Takes the object, and returns anything that `loads` accepts.
        loads: Takes what `dumps` returned, and returns the copy.
    """

    name: str
    dumps: Callable[[Any], Any]
    loads: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w.+-]*", self.name):
            raise OptionError(f"a serializer's name is one word, such as 'json'; got {self.name!r}")
        if not (callable(self.dumps) and callable(self.loads)):
            raise TypeError(f"serializer {self.name!r}: dumps and loads must be functions")


class InlineName(str):
    """The name of a serializer that isn't registered, and so has to bring it along."""

    serializer: Serializer

    @classmethod
    def of(cls, serializer: Serializer) -> "InlineName":
        name = cls(serializer.name.lower())
        name.serializer = serializer
        return name


@dataclass(frozen=True)
class Codec:
    """A dump and a load, with what the pipeline needs to know about them."""

    name: str
    dumps: Callable[[Any], Any]
    loads: Callable[[Any], Any]
    # Builds the pickler behind `dumps`, given a mixin that watches it. Finds culprits.
    pickler: Callable[[type, IO[bytes]], Any] | None = None
    # Gives the pickle in what `dumps` returned, if the load imports what that names.
    pickle_in: Callable[[Any], bytes] | None = None
    # Whether `dumps` returns a bare pickle, which another unpickler can replay.
    replayable: bool = False
    # A user's serializer may do anything, and another process can't find it by its name.
    builtin: bool = True
    # Whether it runs only the object's own hooks, so that an inert object needs no guard.
    runs_only_object_hooks: bool = False
    # The table in which anyone can register another reducer for a class.
    reducers: Mapping[type, Any] = field(default_factory=lambda: copyreg.dispatch_table)
    # Whether it is by far the slowest, so that side by side it must not start last.
    is_slow: bool = False
    # Runs the same hooks at the same protocol, but is quick for large arrays. It gives no verdict.
    quick_trial: "Codec | None" = None
    # The libraries that its load imports.
    libraries: tuple[str, ...] = ()
    # Whether `dumps` already makes the copy, which then can't go to another interpreter.
    dump_makes_copy: bool = False
    # Whether tensors that share memory must still share it.
    keeps_storage: bool = False
    # Gives a topic to a difference that the format is known to make.
    judge: Callable[[Any], Any] = field(default=lambda difference: difference)
    # Takes the object and `fresh`. Raises OptionError if the format can't take them, and returns
    # the codec to use with them.
    bind: Callable[[Any, Callable[[], Any] | None], "Codec"] | None = None
    # Whether it loads into `fresh()`, which may share whatever it likes with the original.
    loads_into_fresh: bool = False
    # Whether it always loads in another process, and passes descriptors to it.
    loads_in_worker: bool = False
    # A load that puts on the CPU what was saved on another device.
    loads_on_cpu: Callable[[Any], Any] | None = None
    # Whether the data is an old file, and not a dump of the object.
    reads_stored_file: bool = False
    # Says how to keep what a difference has lost.
    advice: Callable[[Any], str] = field(default=lambda _: "")
    # Takes the original's recording, the copy's snapshot and their differences, and gives more.
    more_differences: Callable[[Any, Any, Any], Iterable[Any]] = field(default=lambda *_: ())
    # Gives the steps to the entry of the object's dump that the load refuses, if there is one.
    refused_entry: Callable[[Any], tuple[str, ...]] = field(default=lambda _: ())
    # Says why a dump is too large for some of the ways that it can travel.
    why_too_large: Callable[[Any], str | None] = field(default=lambda _: None)
    # Takes a copy and a function, and returns what that gives in each worker of a data loader.
    in_each_worker: Callable[..., list[Any]] | None = None
