"""Check one test's objects where the suite can't notice, and say what came of it as plain data."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import FunctionType, ModuleType
from typing import Any, Final

from .._errors import GraphTooLargeError
from .._options.merge import Options
from .._report.baseline import BaselineKey, key_of
from .._run.check import ONE_AT_A_TIME, Checked, Wanted, check, codecs_for
from .._run.forked_work import ChildSetup
from .._run.new_process import is_needed
from .._run.original import Original
from .._run.ranks.check import needs_the_group
from .._run.sources import Source
from .._snapshot import classes
from .._snapshot.recorder import Recorder
from .._text import describe_error, printable, type_name
from . import judging, selection
from .screening import screen
from .suite_code import SuiteCode

SECONDS: Final = 10.0
MOST_SHAPES: Final = 100  # of one class
_MOST_PARTS: Final = 100_000
_MOST_BYTES: Final = 1 << 25
_MOST_TRIES: Final = 20  # of one shape, whose instances all had to be skipped
_HOLDS_TEST_CODE: Final = "holds a mock or a test's own code"
_VERDICTS: Final = (Source.CHILD, Source.CHILD_WITH_OTHER_PID, Source.TEST_PROCESS)


@dataclass
class Scanned:
    """What came of one test. `vars` of it is plain data."""

    items: list[dict[str, Any]] = field(default_factory=list)  # one for each object
    limits: list[str] = field(default_factory=list)  # what kept the scan from seeing all
    covered: list[str] = field(default_factory=list)  # the classes that no earlier test's had


class Scanner:
    """Holds no object, and grows only with the number of classes and their shapes."""

    def __init__(self, suite: SuiteCode, options: Options) -> None:
        self.suite, self.options = suite, replace(options, hooks_run_only_in_children=True)
        self.shapes: dict[str, set[str]] = {}  # by class, those that were checked
        self.skips: dict[tuple[str, str], tuple[int, str]] = {}  # by shape: how many, and why
        self.covered: set[str] = set()
        self.proven: set[tuple[str, BaselineKey]] = set()  # by class, what has shown its effect

    def scan(
        self,
        variables: Mapping[str, object],
        in_doctest: bool,
        on_checked: Callable[[Checked], None],
    ) -> Scanned:
        scanned = Scanned()
        with ONE_AT_A_TIME, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the suite may turn them into errors
            try:
                chosen = list(self._choose(variables, in_doctest, scanned))
                for item, original, checked in self._check_all(chosen):
                    if _has_findings_among_natives(original, checked):
                        original = original.recorded_again()
                        if self.suite.is_held_by(original.record, in_doctest):
                            checked = _HOLDS_TEST_CODE
                    self._conclude(item, original, checked, scanned, on_checked)
            except Exception as error:  # the suite must not notice, so it is reported
                scanned.limits.append(f"the scan raised {printable(describe_error(error))}")
        return scanned

    def _choose(
        self, variables: Mapping[str, object], in_doctest: bool, scanned: Scanned
    ) -> Iterator[tuple[dict[str, Any], Original]]:
        """Yield each object of a new shape, recorded. One recorder searches the globals once."""
        recorder = Recorder(min(self.options.max_objects, _MOST_PARTS))
        for spelling, obj in selection.reachable(variables, scanned.limits.append):
            if not self.suite.is_scanned(cls := type(obj)) or issubclass(cls, type | ModuleType):
                continue
            shapes, shape = self.shapes.setdefault(type_name(cls), set()), selection.shape_of(obj)
            if shape in shapes:
                continue
            item = {"class": type_name(cls), "shape": shape, "variable": printable(spelling)}
            outcome = self._record(obj, item, recorder, in_doctest)
            if isinstance(outcome, str):
                scanned.items.append(self._skipped(item, cls, outcome))
            else:
                shapes.add(shape)
                yield item, outcome

    def _record(
        self, obj: object, item: dict[str, Any], recorder: Recorder, in_doctest: bool
    ) -> Original | str:
        """Return the recorded object, or the reason for skipping it."""
        if len(self.shapes[item["class"]]) >= MOST_SHAPES:
            return f"its class had over {MOST_SHAPES} shapes"
        tries, why = self.skips.get((item["class"], item["shape"]), (0, ""))
        if tries >= _MOST_TRIES:
            return why
        try:
            original = Original.of(obj, self.options, recorder)
        except GraphTooLargeError:
            return "too large"
        except Exception as error:
            return f"the check raised {printable(describe_error(error))}"
        if sum(values.size for values in original.record.elements.values()) > _MOST_BYTES:
            return "too large"
        if self.suite.is_held_by(original.record, in_doctest):
            return _HOLDS_TEST_CODE
        return original

    def _skipped(self, item: dict[str, Any], cls: type, why: str) -> dict[str, Any]:
        key = item["class"], item["shape"]
        if len(self.shapes[item["class"]]) < MOST_SHAPES and len(self.skips) < _MOST_PARTS:
            self.shapes[item["class"]].discard(item["shape"])  # another of its shape may do
            self.skips[key] = self.skips.get(key, (0, ""))[0] + 1, why
        return item | {"skipped": why, "names": sorted(_names_of(cls))}

    def _check_all(
        self, chosen: list[tuple[dict[str, Any], Original]]
    ) -> Iterator[tuple[dict[str, Any], Original, Checked | str]]:
        setups = {
            id(item): setup for item, original in chosen if (setup := _for_screening(original))
        }
        screened = dict(zip(setups, screen([*setups.values()], self.options.timeout), strict=True))
        for item, original in chosen:
            if results := screened.get(id(item)):
                original.trust_natives()
                yield (
                    item,
                    original,
                    Checked(results, None, set(), original.record.classes, frozenset()),
                )
            else:
                yield item, original, _check_alone(original)

    def _conclude(
        self,
        item: dict[str, Any],
        original: Original,
        checked: Checked | str,
        scanned: Scanned,
        on_checked: Callable[[Checked], None],
    ) -> None:
        if isinstance(checked, str):
            scanned.items.append(self._skipped(item, type(original.obj), checked))
            return
        on_checked(checked)
        bases = {id(base): base for cls in checked.classes for base in classes.mro(cls)}.values()
        names = {name for base in bases if self.suite.is_scanned(base) for name in _names_of(base)}
        scanned.covered += names - self.covered
        self.covered |= names
        results, name = checked.results, item["class"]
        if all((name, key_of(f)) in self.proven for result in results for f in result.findings):
            results = [replace(result, findings=()) for result in results]  # nothing is new
        findings = judging.judge(original, results, self.suite, scanned.limits.append)
        self.proven.update(
            (name, BaselineKey(*f["key"])) for f in findings if f["effect"] and not f["is_indirect"]
        )
        scanned.items.append(item | {"findings": findings})


def _has_findings_among_natives(original: Original, checked: Checked | str) -> bool:
    """Say whether the findings may lie in native parts that are only now safe to read."""
    if isinstance(checked, str) or not original.record.unread_natives:
        return False
    results = checked.results
    return any(r.findings for r in results) and not any(r.is_harmful for r in results)


def _for_screening(original: Original) -> ChildSetup | None:
    """Return the setup, unless the object needs no child, or one with more than a guard."""
    try:
        codecs = codecs_for(original.obj, original.options)
    except ValueError:  # the whole check will say why
        return None
    is_special = original.record.is_on_a_device or any(is_needed(original, c) for c in codecs)
    if is_special or needs_the_group(original) or not original.needs_guard(*codecs):
        return None
    return ChildSetup(original.knowing_common_parts(), codecs)


def _check_alone(original: Original) -> Checked | str:
    """Return the result, or the reason for skipping the object."""
    try:
        checked = check(original.obj, original.options, Wanted.FINDINGS, recorder=original.recorder)
    except Exception as error:
        return f"the check raised {printable(describe_error(error))}"
    without = (result.source for result in checked.results if result.source not in _VERDICTS)
    return next((source.value for source in without), checked)


def _names_of(cls: type) -> set[str]:
    """Return the class's full name, and the one in its source, if its library has renamed it."""
    functions = (m for m in classes.namespace(cls).values() if type(m) is FunctionType)
    own = (f for f in functions if f.__qualname__.startswith(f"{cls.__qualname__}."))
    return {type_name(cls), *(f"{f.__globals__.get('__name__')}.{cls.__qualname__}" for f in own)}
