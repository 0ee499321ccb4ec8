"""What a scan makes of one test. It goes to the process that reports."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from .._report.baseline import BaselineKey


class Excuse(Enum):
    """Why a finding is only listed. The value is the JSON report's `why`."""

    REFUSAL = "refusal"
    DROPPED = "dropped"
    LIVE = "live resource"
    NO_EFFECT = "no effect"
    KNOWN_FAULT = "known fault of torch"


class Definition(NamedTuple):
    """A class or a function."""

    name: str
    location: str | None
    is_class: bool = False  # known only of a maker


class Blame(NamedTuple):
    """The place to fix."""

    type: str
    attribute: str = ""
    hook: str | None = None  # a method's name, or the full name of a reducer
    location: str | None = None
    is_indirect: bool = False  # the finding itself names another class
    # Entries that have one of these in common are a single fix.
    holder: Definition | None = None  # the object's own class, where no hook is to blame
    maker: Definition | None = None  # the function that made a local function


class ScanFinding(NamedTuple):
    key: BaselineKey
    blame: Blame
    path: str
    message: str
    effect: str | None
    excuse: Excuse | None
    missing: bool

    @property
    def keys(self) -> tuple[BaselineKey, ...]:
        """The baseline's entries that accept it: its own, and that of the place to fix.

        Which parts differ below that place depends on which instance the scan met first.
        """
        place = self.key._replace(type=self.blame.type, attribute=self.blame.attribute)
        return (self.key, place) if self.blame.is_indirect else (self.key,)


class Subject(NamedTuple):
    """An object that the scan has chosen."""

    cls: str
    identity: str  # the same in every process, for objects that are alike
    variable: str


class Skipped(NamedTuple):
    why: str
    class_names: frozenset[str]


@dataclass
class Scanned:
    was_watched: bool
    call: str  # the function that a check in this test would call
    checked: dict[Subject, list[ScanFinding]] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    limits: set[str] = field(default_factory=set)  # what kept the scan from seeing all
    errors: set[str] = field(default_factory=set)  # each fails the run
    covered: set[str] = field(default_factory=set)  # the classes that no earlier test's had
    looked_for: set[BaselineKey] = field(default_factory=set)
