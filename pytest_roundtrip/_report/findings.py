"""One thing that a check found."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    """A failure under one serializer or, with a `topic`, a note.

    `kind` is one of dump, load, crash, timeout, mismatch, mutation, entangled, use, refusal
    and xpass. `after_use` is true if it shows only once the original has been used.
    """

    serializer: str
    kind: str
    path: str
    message: str
    after_use: bool = False
    topic: str | None = None
    _ignorable: str | None = field(default=None, repr=False, compare=False)
    _error: BaseException | None = field(default=None, repr=False, compare=False)
