"""One thing that a check found."""

from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple, get_args

Kind = Literal[
    "dump", "load", "crash", "timeout", "mismatch", "mutation", "entangled", "use", "refusal",
    "xpass",
]  # fmt: skip
Topic = Literal[
    "grad", "storage", "layout", "metadata", "cache", "dropped", "identity", "opaque", "filled",
    "size", "bookkeeping", "repeats",
]  # fmt: skip

FAILURE_KINDS: Final[tuple[str, ...]] = tuple(kind for kind in get_args(Kind) if kind != "xpass")
TOPICS: Final[tuple[str, ...]] = get_args(Topic)
# What `strict=True` stands for. It doesn't grow, so that a test that passes keeps passing.
STRICT_TOPICS: Final = ("grad", "storage", "layout", "metadata", "cache", "dropped")


class Cause(NamedTuple):
    """What is to blame, whichever object it is met in."""

    type_name: str = ""
    attribute: str = ""


class Detail(NamedTuple):
    """A finding as data, for grouping, matching and advice."""

    steps: tuple[str, ...] = ()  # the path after `obj`
    cause: Cause = Cause()
    part: str = ""  # the type of the part at the path, if the message opens with it
    private: bool = False
    rounding: tuple[float, float] | None = None  # an `rtol` and `atol` that would accept it
    deliberate: bool = False  # a failed dump that is a clean refusal
    is_stale_hash: bool = False  # one that another process would compute otherwise
    missing: bool = False  # the copy lacks the attribute or array
    stored: bool = False  # it is in an old file, and not in a dump by today's code
    harmful: bool = False  # the serializer must not run in the test's process
    is_blocked: bool = False  # the guard kept a hook from doing it
    frames: tuple[tuple[str, int], ...] = ()  # the file and first line of each function that raised
    refused_call: str = ""  # the method whose arguments Python's error is about
    advice: str = ""
    fault_of: str = ""  # the library whose known fault it is
    evidence: str = ""  # that a difference which could be a cache's matters


@dataclass(frozen=True)
class Finding:
    """A failure under one serializer or, with a `topic`, a note.

    Attributes:
        serializer: The serializer's name, such as `"pickle5"`.
        kind: What went wrong, such as `"dump"` or `"mismatch"`.
        path: Where, as you would type it: `obj.layers[0].weight`.
        message: What was seen there.
        after_use: Whether it shows only once the original has been used.
        topic: What a note is about. None for a difference that always fails.
    """

    serializer: str
    kind: Kind
    path: str
    message: str
    after_use: bool = False
    topic: Topic | None = None
    _detail: Detail = field(default=Detail(), repr=False, compare=False)
    _error: BaseException | None = field(default=None, repr=False, compare=False)
