"""One thing that a check found, and one that it was expected to."""

from dataclasses import dataclass, field
from typing import NamedTuple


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


class Expectation(NamedTuple):
    """One entry of the `xfail` option."""

    serializer: str
    kind: str | None
    reason: str

    def covers(self, finding: Finding) -> bool:
        if self.kind is None:
            return finding.kind not in ("crash", "timeout")
        return finding.kind == self.kind

    def unmet(self) -> Finding:
        what = f"{self.kind} failure" if self.kind else "failure"
        message = f"the expected {what} did not happen: {self.reason}"
        return Finding(self.serializer, "xpass", "obj", message)
