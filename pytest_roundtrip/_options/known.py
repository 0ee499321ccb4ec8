"""The entries of the `xfail` option."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from .._errors import OptionError, unknown
from .._ignore import Ignore, patterns
from .._report.findings import FAILURE_KINDS, Finding, Kind


@dataclass(frozen=True)
class Known:
    """A known fault, as a value in `xfail`. It covers only the findings that fit all it names.

    Args:
        reason: Why the failure is expected. Reports show it.
        kind: The finding's kind. A `crash` or `timeout` is covered only by naming it here.
        path: An attribute name or a path, spelt as in `ignore`. It covers all that lies below.
        match: A regular expression that is searched for in the finding's message.
    """

    reason: str
    kind: Kind | None = None
    path: str | None = None
    match: str | re.Pattern[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise OptionError(f"expected a reason, got {self.reason!r}")
        if self.kind is not None:
            if str(self.kind).lower() not in FAILURE_KINDS:
                raise unknown("kind", self.kind, FAILURE_KINDS)
            object.__setattr__(self, "kind", self.kind.lower())
        if self.path is not None:
            self._paths()
        if self.match is not None:
            regex(self.match)

    def _paths(self) -> tuple[str, ...]:
        # The steps of a path into a result start with this one.
        return patterns(re.sub(r"^use\(obj\)", "obj()", str(self.path)))

    def _covers(self, finding: Finding) -> bool:
        if finding.kind != (self.kind or finding.kind):
            return False
        if self.kind is None and finding.kind in ("crash", "timeout"):
            return False
        if self.match is not None and not re.search(self.match, finding.message):
            return False
        if self.path == "result" and not finding.path.startswith(("obj", "use(obj)")):
            return True
        return self.path is None or Ignore(self._paths()).covers_path(finding._detail.steps)


class Expectation(NamedTuple):
    """One known fault under one serializer."""

    serializer: str
    known: Known

    def unmet(self) -> Finding:
        what = f"{self.known.kind} failure" if self.known.kind else "failure"
        where = f" at {self.known.path}" if self.known.path else ""
        message = f"the expected {what}{where} did not happen: {self.known.reason}"
        return Finding(self.serializer, "xpass", "obj", message)


def regex(value: object) -> re.Pattern[str]:
    if not isinstance(getattr(value, "pattern", value), str):
        raise OptionError(f"expected a regular expression, got {value!r}")
    try:
        return re.compile(value)  # type: ignore[call-overload,no-any-return]
    except (re.error, OverflowError) as error:
        raise OptionError(f"{value!r} is not a regular expression: {error}") from None


def entries(value: object) -> tuple[Known, ...]:
    """A reason, a kind and a reason, a `Known`, or a list of those."""
    match value:
        case Known():
            return (value,)
        case str(reason):
            return (Known(reason),)
        case (str(kind), str(reason)):
            return (Known(reason, kind),)  # type: ignore[arg-type]
        case list() | tuple() if value:
            return tuple(known for item in value for known in entries(item))
    raise OptionError(f"expected a reason, (kind, reason) or Known(...), got {value!r}")
