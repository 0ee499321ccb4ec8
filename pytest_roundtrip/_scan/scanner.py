"""Check one test's objects where the suite can't notice."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from types import FunctionType, ModuleType
from typing import Final, NamedTuple

from .._compare import common_parts, sentinels
from .._errors import GraphTooLargeError, OptionError
from .._guard.harm import Refused
from .._options.merge import Options
from .._report.baseline import BaselineKey, key_of
from .._run.check import ONE_AT_A_TIME, check_recorded, codecs_for
from .._run.forked_work import ChildSetup
from .._run.original import Original
from .._run.sources import Source
from .._run.steps import Checked, Wanted
from .._snapshot import classes
from .._snapshot.recorder import LEFT_OUT, Recorder
from .._system import time_limit
from .._text import describe_error, plural, type_name
from . import novelty, passing_over, selection
from .judging import ScanJudge
from .novelty import Digests, SeenValues, Values
from .results import Scanned, Skipped, Subject
from .shared_child import SharedChild
from .suite_code import OwnCode, SuiteCode

SECONDS: Final = 10.0
_EXTRA_SECONDS: Final = 5  # for one object in all, beyond the timeout of one step
_MOST_SHAPES: Final = 100  # of one class
_MOST_PARTS: Final = 100_000
_MOST_BYTES: Final = 1 << 25
_MOST_TRIES: Final = 20  # of one shape, whose instances all gave no copy
_STOPS_ELSEWHERE: Final = "its dump or load stops at a test's own code, or in another package"
_WOULD_FAIL_ALIKE: Final = (
    "one of the same shape, with parts of the same classes and functions, gave no copy"
)
_VERDICTS: Final = (Source.CHILD, Source.CHILD_WITH_OTHER_PID, Source.TEST_PROCESS)


class _Chosen(NamedTuple):
    obj: object
    subject: Subject
    shape: str
    is_new_shape: bool
    contents: str  # its class and shape, with the kinds of all its parts
    values: Values


class _Skip(Exception):
    """The object can't be checked. The message says why."""


class Scanner:
    """Holds no object, and grows only with the number of classes and their shapes."""

    def __init__(
        self,
        suite: SuiteCode,
        options: Options,
        looked_for: Callable[[Checked], set[BaselineKey]],
        on_wait: Callable[[], None],
    ) -> None:
        self.suite, self.options = suite, replace(options, hooks_run_only_in_children=True)
        self.looked_for, self.on_wait = looked_for, on_wait
        self.shapes: dict[str, set[str]] = defaultdict(set)  # by class
        self.without_a_copy: set[str] = set()  # the contents of the objects that gave none
        self.values = SeenValues(suite.is_an_instance)
        self.skips = Counter[tuple[str, str]]()  # by class and shape
        self.covered: set[str] = set()
        self.proven: set[tuple[str, BaselineKey]] = set()  # by class, what has shown its effect

    def scan(self, variables: Mapping[str, object], in_doctest: bool, scanned: Scanned) -> None:
        """Add what comes of these variables. Nothing is raised, since the test must not notice."""
        with ONE_AT_A_TIME, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the suite may turn them into errors
            try:
                own = OwnCode(self.suite, variables.values(), in_doctest)
                _TestScan(self, own, scanned).run(variables)
            except Exception as error:
                scanned.errors.add(f"the scan raised {describe_error(error)}")


class _TestScan:
    def __init__(self, scanner: Scanner, own: OwnCode, scanned: Scanned) -> None:
        self.scanner, self.suite, self.options = scanner, scanner.suite, scanner.options
        self.own, self.is_a_tests, self.scanned = own, own.holds, scanned
        # One of each for all objects, so that they search the globals once.
        self.recorder = Recorder(min(self.options.max_objects, _MOST_PARTS), None, self.is_a_tests)
        self.sentinel_finder = sentinels.Finder()

    def run(self, variables: Mapping[str, object]) -> None:
        ready: list[tuple[_Chosen, ChildSetup]] = []
        for chosen in self._choose(variables):
            self._attempt(chosen, lambda each: ready.append((each, self._record(each))))
        with closing(SharedChild([setup for _, setup in ready])) as shared:
            for number, (chosen, _) in enumerate(ready):
                self._attempt(chosen, partial(self._check, shared, number))

    def _attempt(self, chosen: _Chosen, work: Callable[[_Chosen], None]) -> None:
        """Do a part of one object's check, and report what keeps it from ending."""
        seconds, name = self.options.timeout + _EXTRA_SECONDS, chosen.subject.cls
        try:
            with time_limit.of(seconds, self.scanner.on_wait):
                work(chosen)
        except time_limit.OutOfTime:
            took = f"took over {plural(round(seconds), 'second')}"
            self.scanned.errors.add(f"an object of {name} {took}; raise --roundtrip-timeout")
        except GraphTooLargeError:
            self._skip(chosen, "too large")
        except (_Skip, OptionError) as why:
            self._skip(chosen, str(why))
        except (Exception, Refused) as error:
            self.scanned.errors.add(f"the check of {name} raised {describe_error(error)}")

    def _choose(self, variables: Mapping[str, object]) -> Iterator[_Chosen]:
        """Yield each object that has a new shape, or a value that is still wanted."""
        scanner = self.scanner
        digests: Digests = {}
        for spelling, obj in selection.reachable(variables, self.scanned.limits.add):
            cls = type(obj)
            if issubclass(cls, type | ModuleType | FunctionType) or self.is_a_tests(obj):
                continue
            if (outline := self._outline(obj)) is None:
                continue
            (shape, held), shapes = outline, scanner.shapes[type_name(cls)]
            contents = type_name(cls) + shape + novelty.kinds_of(held)
            if contents in scanner.without_a_copy:
                self.scanned.skipped.append(Skipped(_WOULD_FAIL_ALIKE, _names_of(cls)))
                continue
            values = scanner.values.new_in(obj, held, digests) if self.suite.is_scanned(cls) else {}
            if (is_new := shape not in shapes) or values:
                identity = shape if is_new else novelty.digest(f"{shape}{values}")
                subject = Subject(type_name(cls), identity, spelling)
                if is_new and len(shapes) >= _MOST_SHAPES and not self._has_second(values):
                    why = f"its class had over {_MOST_SHAPES} shapes"
                    self.scanned.skipped.append(Skipped(why, _names_of(cls)))
                    continue
                shapes.add(shape)
                scanner.values.add(values)
                yield _Chosen(obj, subject, shape, is_new, contents, values)

    def _outline(self, obj: object) -> tuple[str, list[object]] | None:
        """Return its shape and some of its parts, unless it has nothing of the library's."""
        on_limit = self.scanned.limits.add
        if self.suite.is_scanned(type(obj)):
            held = selection.one_of_each_class(obj, self.own, on_limit)
            return novelty.shape_of(obj), held
        if type(obj) is selection.container_of(obj):
            return None
        held = selection.held_parts(obj, self.own, on_limit)
        return (novelty.shapes_of(held), held) if held else None

    def _has_second(self, values: Values) -> bool:
        return any(self.scanner.values.seen.get(key) for key in values)

    def _skip(self, chosen: _Chosen, why: str) -> None:
        self.scanned.skipped.append(Skipped(why, _names_of(type(chosen.obj))))
        self._want_another(chosen)

    def _want_another(self, chosen: _Chosen) -> None:
        """No copy of it was compared, so its shape and values are left to another object."""
        self.scanner.skips[key := (chosen.subject.cls, chosen.shape)] += 1
        if self.scanner.skips[key] < _MOST_TRIES:
            self.scanner.values.discard(chosen.values)
            if chosen.is_new_shape:
                self.scanner.shapes[chosen.subject.cls].discard(chosen.shape)

    def _record(self, chosen: _Chosen) -> ChildSetup:
        original = Original.of(chosen.obj, self.options, self.recorder)
        if sum(values.size for values in original.record.elements.values()) > _MOST_BYTES:
            raise _Skip("too large")
        codecs = codecs_for(original.obj, self.options)
        may_hold_test_code = LEFT_OUT in original.record.forms or original.record.unread_natives
        if may_hold_test_code and not self.options.new_process:
            codecs = [passing_over.codec_for(codec, self.is_a_tests) for codec in codecs]
        # Many objects share such parts, and finding that out in the child would cost a fork each.
        held = common_parts.held_by_classes(original.record.classes, original.obj)
        original = replace(original, held_by_classes=held, sentinel_finder=self.sentinel_finder)
        return ChildSetup(original, codecs)

    def _check(self, shared: SharedChild, number: int, chosen: _Chosen) -> None:
        setup, scanner, name = shared.setups[number], self.scanner, chosen.subject.cls
        with shared.lent_for(number) as borrow:
            checked = check_recorded(setup.original, [*setup.codecs], Wanted.FINDINGS, borrow)
        original, results = setup.original, checked.results
        if unguarded := [each.source for each in results if each.source not in _VERDICTS]:
            raise _Skip(unguarded[0].value)
        has_copy = any(each.loaded for each in results)
        if original.record.unread_natives and not any(each.is_harmful for each in results):
            original = original.recorded_again() if any(r.findings for r in results) else original
        if all((name, key_of(f)) in scanner.proven for each in results for f in each.findings):
            results = [each._replace(findings=()) for each in results]  # nothing is new
        judge = ScanJudge(original, setup.codecs, self.suite, self.is_a_tests)
        found = judge.all(results)
        if judge.is_cut_short:
            self.scanned.errors.add(f"reading an object of {name} ran out of time")
        if judge.has_stopped_elsewhere and not found:
            raise _Skip(_STOPS_ELSEWHERE)
        if not has_copy:
            self._want_another(chosen)
            scanner.without_a_copy.add(chosen.contents)
        scanner.proven.update((name, f.key) for f in found if f.effect and not f.blame.is_indirect)
        self.scanned.checked[chosen.subject] = found
        self.scanned.looked_for |= scanner.looked_for(checked)
        self._cover(checked.classes)

    def _cover(self, met: list[type]) -> None:
        covered = self.scanner.covered
        for base in (base for cls in met for base in classes.mro(cls)):
            if type_name(base) not in covered and self.suite.is_scanned(base):
                self.scanned.covered |= (names := _names_of(base))
                covered |= names


def _names_of(cls: type) -> frozenset[str]:
    """Return the class's full name, and the one in its source, if its library has renamed it."""
    functions = (m for m in classes.namespace(cls).values() if type(m) is FunctionType)
    own = (f for f in functions if f.__qualname__.startswith(f"{cls.__qualname__}."))
    in_source = (f"{f.__globals__.get('__name__')}.{cls.__qualname__}" for f in own)
    return frozenset({type_name(cls), *in_source})
