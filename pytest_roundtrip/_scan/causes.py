"""Gather a scan's findings, wherever they were made, into one root cause for each place to fix."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple

from .._report.baseline import BaselineKey
from .._text import printable
from .public_classes import public_classes
from .results import Blame, Definition, Excuse, ScanFinding, Scanned

# A difference that nobody would notice comes first, and a loud failure last.
_ORDER: Final = ("mismatch", "mutation", "entangled", "crash", "timeout", "use", "load", "dump")


class Example(NamedTuple):
    found: ScanFinding
    test: str
    cls: str
    variable: str
    call: str


class RootCause(NamedTuple):
    """One place to fix, with the plainest of its findings as the example."""

    example: Example
    attributes: list[str]  # the example's first
    kinds: list[str]
    serializers: list[str]
    classes: list[str]  # of the objects in which it was found


@dataclass(frozen=True)
class ScanReport:
    packages: tuple[str, ...]
    objects: int
    classes: list[str]
    findings: list[RootCause]
    accepted: list[RootCause]
    excused: dict[Excuse, list[RootCause]]
    skipped: dict[str, int]  # objects, by reason
    limits: dict[str, int]  # tests, by reason
    errors: dict[str, int]  # tests, by what went wrong
    could_watch: bool  # any test
    public_checked: list[str]
    public_skipped: list[str]
    public_unseen: list[str]


class _Place:
    """All that was found at one place. It doesn't grow with the number of tests."""

    def __init__(self) -> None:
        self.examples: dict[tuple[BaselineKey, ...], Example] = {}  # by their keys
        self.classes: set[str] = set()
        self.blames: set[Blame] = set()

    def add(self, example: Example) -> None:
        known = self.examples.get(keys := example.found.keys, example)
        self.examples[keys] = min(known, example, key=_plainness)
        self.classes.add(example.cls)
        self.blames.add(example.found.blame)

    def take_over(self, other: "_Place", place: Definition) -> None:
        """Add the other's findings under this name, and keep the keys that they had."""
        for keys, example in other.examples.items():
            blame = example.found.blame._replace(
                type=place.name, hook=None, location=place.location
            )
            self.examples[keys] = example._replace(found=example.found._replace(blame=blame))
        self.classes |= other.classes
        self.blames |= other.blames

    @property
    def keys(self) -> set[BaselineKey]:
        return {key for keys in self.examples for key in keys}

    @property
    def failing(self) -> dict[tuple[BaselineKey, ...], Example]:
        return {keys: each for keys, each in self.examples.items() if not each.found.excuse}

    def as_root_cause(self, shown: Collection[Example]) -> RootCause:
        best = min(shown or self.examples.values(), key=_plainness)
        kind, attribute = best.found.key.kind, best.found.blame.attribute
        attributes = {blame.attribute for blame in self.blames} - {""}
        return RootCause(
            best,
            sorted(attributes, key=lambda name: (name != attribute, name)),
            sorted({key.kind for key in self.keys}, key=lambda each: (each != kind, _rank(each))),
            sorted({keys[0].serializer for keys in self.failing or self.examples}),
            sorted(self.classes),
        )


_Places = Iterable[tuple[Excuse | None, _Place]]


def _joined(places: _Places, common: Callable[[Blame], Definition | None]) -> _Places:
    """Make one place of those whose findings all have the same definition in common."""
    alike: dict[tuple[Definition, Excuse | None], list[_Place]] = defaultdict(list)
    for group, place in places:
        if len(definitions := set(map(common, place.blames))) == 1 and (only := definitions.pop()):
            alike[only, group].append(place)
        else:
            yield group, place
    for (definition, group), members in alike.items():
        joined = _Place()
        for each in members:
            joined.take_over(each, definition)
        yield group, joined if members[1:] else members[0]


def _rank(kind: str) -> int:
    return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)


def _plainness(example: Example) -> tuple[object, ...]:
    """Put first what fails, with the shortest path. It is the same whichever worker found it."""
    found = example.found
    is_vague = not found.blame.attribute  # a root cause's first line names attributes
    texts = found.path, example.test, example.variable, found.message
    return bool(found.excuse), _rank(found.key.kind), is_vague, len(found.path), *texts


class Causes:
    def __init__(self, packages: tuple[str, ...]) -> None:
        self.packages, self.could_watch = packages, False
        self.objects: set[tuple[str, str]] = set()  # each worker checks a shape that it meets
        self.covered: set[str] = set()  # the classes of those objects and their parts, with bases
        self.seen: set[str] = set()  # those of the objects that were skipped
        self.skipped, self.limits, self.errors = (Counter[str]() for _ in range(3))
        self.places: dict[tuple[str, Excuse | None], _Place] = defaultdict(_Place)

    def add(self, test: str, scanned: Scanned) -> None:
        self.could_watch |= scanned.was_watched
        self.covered |= scanned.covered
        self.limits.update(scanned.limits)
        self.errors.update(map(printable, scanned.errors))
        for why, names in scanned.skipped:
            self.skipped[printable(why)] += 1
            self.seen |= names
        for subject, findings in scanned.checked.items():
            self.objects.add((subject.cls, subject.identity))
            for found in findings:
                # What has no effect yet belongs to the same fix as what has one.
                group = None if found.excuse is Excuse.NO_EFFECT else found.excuse
                example = Example(
                    found, test, subject.cls, printable(subject.variable), scanned.call
                )
                self.places[found.blame.type, group].add(example)

    def _all_places(self) -> Iterator[_Place]:
        places = ((group, place) for (_, group), place in self.places.items())
        by_maker = _joined(places, lambda blame: blame.maker)
        return (place for _, place in _joined(by_maker, lambda blame: blame.holder))

    def _classes(self) -> list[str]:
        return sorted({name for name, _ in self.objects})

    def progress(self) -> str:
        failing = sum(bool(place.failing) for place in self._all_places())
        checked = f"{len(self.objects):,} objects of {len(self._classes()):,} classes"
        return f"{checked}; causes: {failing:,}"

    def keys(self, known: Iterable[BaselineKey]) -> set[BaselineKey]:
        """Return what belongs in the baseline: all of each failing cause, and what still occurs."""
        seen = {key for place in self.places.values() for key in place.keys}
        failing = {key for place in self.places.values() if place.failing for key in place.keys}
        return failing | seen.intersection(known)

    def report(self, is_accepted: Callable[[BaselineKey], bool]) -> ScanReport:
        findings, accepted = list[RootCause](), list[RootCause]()
        excused: dict[Excuse, list[RootCause]] = {excuse: [] for excuse in Excuse}
        for place in self._all_places():
            new = [each for keys, each in place.failing.items() if not any(map(is_accepted, keys))]
            excuse = (cause := place.as_root_cause(new)).example.found.excuse
            (excused[excuse] if excuse else findings if new else accepted).append(cause)
        for group in (findings, accepted, *excused.values()):
            group.sort(key=lambda each: (_rank(each.kinds[0]), each.example.found.blame.type))
        public = [name for package in self.packages for name in public_classes(package)]
        return ScanReport(
            self.packages,
            len(self.objects),
            self._classes(),
            findings,
            accepted,
            excused,
            dict(sorted(self.skipped.items())),
            dict(sorted(self.limits.items())),
            dict(sorted(self.errors.items())),
            self.could_watch,
            [name for name in public if name in self.covered],
            [name for name in public if name in self.seen - self.covered],
            [name for name in public if name not in self.seen | self.covered],
        )
