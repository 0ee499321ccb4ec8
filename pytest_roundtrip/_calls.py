"""One call of a public function: its options, its check, its report, and what the test learns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Final

from . import _context
from ._attempt import is_out_of_device_memory
from ._deadline import clock_stopped
from ._errors import NothingToRunError, OptionError, UnknownOptionError
from ._ignore import patterns
from ._options.merge import Layers, Options
from ._options.parse import Refusal
from ._options.table import Layer, parse_layer
from ._report.report import Report, RoundtripError
from ._run.check import ONE_AT_A_TIME, check
from ._run.expected import IN_BASELINE, build_report
from ._run.result import SerializerResult
from ._run.steps import Checked, Wanted
from ._serializers import registry
from ._snapshot.model import NO_OBJECT
from ._system.real import time

_OUT_OF_MEMORY: Final = (
    "A check needs room on the device for the object and one copy, and for what use= allocates. "
    "Check a smaller object, or check this one on the CPU."
)

Given = Mapping[str, Any]


def report_on(obj: object, given: Given) -> Report:
    __tracebackhide__ = True
    subject = type(obj).__name__  # a use can change it
    with _checking(lambda: _options_for_object(given, None)) as call:
        checked = check(obj, call.options, Wanted.FINDINGS)
    # A report can't be added to later, so the expectations in its own call are settled now.
    return call.report(subject, given, checked, may_wait=not given.get("xfail"))


def assert_on(
    obj: object,
    given: Given,
    how: Callable[[object, Options, Wanted], Checked],
    default_raises: Refusal | None = None,
) -> Any:
    """Raise for the findings, or return the copy."""
    __tracebackhide__ = True
    subject = type(obj).__name__
    with _checking(lambda: _options_for_object(given, default_raises)) as call:
        checked = how(obj, call.options, Wanted.COPY)
    _conclude(call.report(subject, given, checked), checked)
    return None if checked.copy is NO_OBJECT else checked.copy


def assert_on_training(name: str, program: object, given: Given) -> None:
    """Make the check that has this name: `resumes` or `restarts`."""
    __tracebackhide__ = True
    from ._training import restarts, resumes
    from ._training.options import split

    with _checking(lambda: _options_for_training(split(name, given)[0])) as call, ONE_AT_A_TIME:
        how = resumes.check if name == "resumes" else restarts.check
        verdict = how(program, call.options, split(name, given)[1])
    results = [
        SerializerResult(
            each,
            findings=tuple(finding for finding in verdict.findings if finding.serializer == each),
            notes=tuple(note for note in verdict.notes if note.serializer == each),
        )
        for each in map(str, call.options.serializers)
    ]
    remarks = (*verdict.remarks, *_unused(verdict.unused_ignores))
    checked = Checked(results, None, verdict.devices, [], frozenset(), remarks)
    text: Any = {
        "_title": verdict.title,
        "_advice": tuple(verdict.lines),
        "_passed": verdict.passed,
    }
    _conclude(call.report(verdict.subject, {}, checked, **text), checked)


def _unused(entries: Iterable[str]) -> list[str]:
    return [f"ignore={entry!r} matched nothing" for entry in sorted(entries)]


class _Call:
    def __init__(self, options: Options) -> None:
        self.options, self.context, self.started = options, _context.current(), time.monotonic()

    def report(
        self, subject: str, given: Given, checked: Checked, may_wait: bool = True, **text: Any
    ) -> Report:
        """Make the report, and tell the test. If it `may_wait`, a later check can meet an xfail."""
        report, met = build_report(subject, checked.results, self.options)
        # Those from a marker or the ini file are meant for other checks too.
        unused = checked.unused_ignores.intersection(patterns(given.get("ignore") or ()))
        report = replace(
            report,
            _remarks=(*checked.remarks, *_unused(unused)),
            _can_rerun=all(map(registry.is_known, report._serializers)),
            **text,
        )
        if not (may_wait and self.context.defer(met)):
            report.findings.extend(expected.unmet() for expected in met if not met[expected])
        self.context.record(report, checked, time.monotonic() - self.started)
        return report


@contextmanager
def _checking(make_options: Callable[[], Options]) -> Iterator[_Call]:
    __tracebackhide__ = True
    context = _context.current()
    try:
        with context.progress() as on_progress, clock_stopped():
            yield _Call(replace(make_options(), on_progress=on_progress))
    except NothingToRunError as error:
        context.skip(error)
    except OptionError as error:
        raise error.with_traceback(None) from None  # the mistake is in the call, not in here
    except RuntimeError as error:
        if is_out_of_device_memory(error):
            error.args = (f"{error}\n{_OUT_OF_MEMORY}",)
        raise


def _conclude(report: Report, checked: Checked) -> None:
    __tracebackhide__ = True
    if not report.ok:
        raise RoundtripError(report) from report._cause()
    if checked.error:
        raise checked.error
    reasons = dict.fromkeys(reason for _, reason in report._expected)
    is_accepted = reasons.keys() == {IN_BASELINE} and checked.copy is not NO_OBJECT
    failed = {finding.serializer for finding, _ in report._expected}
    if failed == set(report._serializers) and not is_accepted:
        _context.current().xfail("; ".join(reasons))


def _options_for_object(given: Given, default_raises: Refusal | None) -> Options:
    if "devices" in given:
        raise UnknownOptionError(
            "devices= can't be given in a call: put it on the marker, and build the object "
            "on roundtrip_device"
        )
    call, only = parse_layer(given), _context.current().serializer
    if only and (clash := sorted(call.keys() & {"serializers", "protocols"})):
        raise OptionError(
            f"{clash[0]}= can't be given in a call in a marked test, which runs one serializer "
            "at a time: put it on the marker"
        )
    return _options(call, (only,) if only else (), default_raises)


def _options_for_training(call: Layer) -> Options:
    return _options(call, call["serializers"], None)


def _options(call: Layer, only: tuple[str, ...], default_raises: Refusal | None) -> Options:
    context = _context.current()
    markers, flags, ini = context.layers()
    options = Layers((call, *markers), flags, ini).options(only, default_raises)
    return replace(options, is_in_baseline=context.baseline(), test_modules=context.test_modules)
