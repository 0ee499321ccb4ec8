"""The functions that users call, and every other public name."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from re import Pattern
from typing import Any, Literal, TypedDict, TypeVar

from . import _context
from ._attempt import is_out_of_device_memory
from ._deadline import clock_stopped
from ._errors import AdapterError as AdapterError
from ._errors import CheckerError as CheckerError
from ._errors import GraphTooLargeError as GraphTooLargeError
from ._errors import NothingToRunError, UnknownOptionError
from ._errors import OptionError as OptionError
from ._errors import StoreError as StoreError
from ._errors import WorkerError as WorkerError
from ._ignore import patterns
from ._options.known import Known as Known
from ._options.merge import Layers, Options
from ._options.parse import Refusal
from ._options.table import parse_layer
from ._report.findings import Finding as Finding
from ._report.findings import Kind, Topic
from ._report.report import Report, RoundtripError
from ._run.check import Checked, Wanted, check
from ._run.expected import IN_BASELINE, build_report
from ._serializers import registry
from ._serializers.base import Serializer as Serializer
from ._serializers.registry import register_serializer as register_serializer
from ._snapshot.model import NO_OBJECT
from ._snapshot.registry import register_adapter as register_adapter

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack

registry.warm_up()  # before a test can mock what they import

T = TypeVar("T")
_Classes = type[BaseException] | tuple[type[BaseException], ...]
_Expected = str | tuple[Kind | str, str] | Known
_Topics = Topic | Literal["all"] | str


class _Keywords(TypedDict, total=False):
    serializers: str | Serializer | Iterable[str | Serializer]
    protocols: str | int | Iterable[int]
    strict: bool | _Topics | Iterable[_Topics]
    new_process: bool
    crash_guard: Literal["auto", "always", "never"]
    timeout: float
    max_objects: int
    ignore: str | Iterable[str]
    use: Callable[[Any], object] | None
    probe: bool
    rtol: float
    atol: float
    raises: _Classes | Mapping[str, _Classes] | None
    match: str | Pattern[str] | None
    xfail: Mapping[str, _Expected | Sequence[_Expected]] | None
    before_load: Callable[[], object] | None
    fresh: Callable[[], object] | None
    compare: Literal["all", "weights", "use"]


def roundtrip_report(obj: object, /, **options: Unpack[_Keywords]) -> Report:
    """Check `obj`, and return the findings without raising them.

    Args:
        obj: The object to check.
        options: As for `assert_roundtrip`.
    """
    __tracebackhide__ = True
    return _run(obj, options, check, wanted=Wanted.FINDINGS)[0]


def assert_roundtrip(obj: T, /, **options: Unpack[_Keywords]) -> T:
    """Check that `obj` survives each serializer, and raise one `RoundtripError` for all findings.

    Args:
        obj: The object to check. Only `use` may change it.
        options: Any of these keywords.
            serializers: Names, such as `"default,torch_save"`, and `Serializer`s.
            protocols: What `pickle` and `default` stand for, such as `"2-5"`.
            use: Runs on each copy and then on `obj`. The results must be equal.
            rtol, atol: The tolerance for those results.
            compare: `"all"`, `"weights"` (parameters, buffers and `use`) or `"use"`.
            fresh: Builds the new object that `state_dict` and `safetensors` load into.
            ignore: Attribute names and paths not to compare.
            strict: The topics whose notes fail: `True`, `"all"` or a list.
            xfail: By serializer, the failures to expect: reasons or `Known`s.
            raises, match: The refusal to expect from the dump.
            new_process: Load, compare and use each copy in another interpreter.
            before_load: Runs in that interpreter before the load.
            probe: Whether to print the object and its copies.
            crash_guard: `"auto"`, `"always"` or `"never"` run in a child process.
            timeout: Seconds for one step in another process.
            max_objects: The most parts that the object may have.

    Returns:
        An unused copy of `obj` as it was passed in, made by the last serializer that passed.
    """
    __tracebackhide__ = True
    copy: T = _assert(obj, options, check)
    return copy


def assert_unsupported(obj: object, /, **options: Unpack[_Keywords]) -> None:
    """Check that every serializer refuses `obj` cleanly.

    Args:
        obj: The object that is unsupported by design.
        options: As for `assert_roundtrip`. `raises` is `TypeError` unless it is given.
    """
    __tracebackhide__ = True
    _assert(obj, options, check, default_raises=(TypeError,))


def assert_stored(
    obj: object,
    /,
    name: str | None = None,
    *,
    file: str | PathLike[str] | None = None,
    **options: Unpack[_Keywords],
) -> None:
    """Check that old pickles load into something like `obj`. Loading a pickle runs its code.

    Args:
        obj: The object as today's code builds it.
        name: What `--roundtrip-store=LABEL` records it under. All that was ever recorded under
            this name is checked.
        file: One file to check instead. A relative path starts at the test file's folder.
        options: As for `assert_roundtrip`.
    """
    __tracebackhide__ = True
    from ._store.named import StoredCheck

    caller = sys._getframe(1).f_globals.get("__file__")
    _assert(obj, options, StoredCheck(name, file, caller).check)


class Roundtrip:
    """The type of the `roundtrip` fixture.

    `roundtrip(obj)` is `assert_roundtrip`, `roundtrip.unsupported(obj)` is `assert_unsupported`,
    and `roundtrip.stored(obj, name)` is `assert_stored`.
    """

    __call__ = staticmethod(assert_roundtrip)
    unsupported = staticmethod(assert_unsupported)
    stored = staticmethod(assert_stored)

    def __repr__(self) -> str:
        return "<roundtrip>"


_Check = Callable[[object, Options, Wanted], Checked]


def _assert(
    obj: object, given: Mapping[str, object], how: _Check, default_raises: Refusal | None = None
) -> Any:
    __tracebackhide__ = True
    report, checked = _run(obj, given, how, wanted=Wanted.COPY, default_raises=default_raises)
    if not report.ok:
        raise RoundtripError(report) from report._cause()
    if checked.error:
        raise checked.error
    reasons = dict.fromkeys(reason for _, reason in report._expected)
    is_accepted = reasons.keys() == {IN_BASELINE} and checked.copy is not NO_OBJECT
    none_passed = {finding.serializer for finding, _ in report._expected} == set(
        report._serializers
    )
    if none_passed and not is_accepted:
        _context.current().xfail("; ".join(reasons))
    return None if checked.copy is NO_OBJECT else checked.copy


def _run(
    obj: object,
    given: Mapping[str, object],
    how: _Check,
    wanted: Wanted,
    default_raises: Refusal | None = None,
) -> tuple[Report, Checked]:
    __tracebackhide__ = True
    context, subject = _context.current(), type(obj).__name__  # a use can change it
    try:
        options = _options(given, context, default_raises)
        with clock_stopped():
            checked = how(obj, options, wanted)
    except NothingToRunError as error:
        context.skip(error)
    except OptionError as error:
        raise error.with_traceback(None) from None  # the mistake is in the call, not in here
    except RuntimeError as error:
        if is_out_of_device_memory(error):
            error.args = (f"{error}\n{_OUT_OF_MEMORY}",)
        raise
    report, met = build_report(
        subject,
        checked.results,
        options,
    )
    # Those from a marker or the ini file are meant for other checks too.
    unused = sorted(checked.unused_ignores.intersection(patterns(given.get("ignore") or ())))
    report = replace(
        report,
        _remarks=(*checked.remarks, *(f"ignore={entry!r} matched nothing" for entry in unused)),
        _can_rerun=all(map(registry.is_known, report._serializers)),
    )
    # A report can't be added to later, so the expectations in its own call are settled now.
    if not ((wanted > Wanted.FINDINGS or not given.get("xfail")) and context.defer(met)):
        report.findings.extend(expected.unmet() for expected in met if not met[expected])
    context.record(report, checked)
    return report, checked


_OUT_OF_MEMORY = (
    "A check needs room on the device for the object and one copy, and for what use= allocates. "
    "Check a smaller object, or check this one on the CPU."
)


def _options(
    given: Mapping[str, object], context: _context.Context, default_raises: Refusal | None
) -> Options:
    if "devices" in given:
        raise UnknownOptionError(
            "devices= can't be given in a call: put it on the marker, and build the object "
            "on roundtrip_device"
        )
    call = parse_layer(given)
    if context.serializer and (clash := sorted(call.keys() & {"serializers", "protocols"})):
        raise OptionError(
            f"{clash[0]}= can't be given in a call in a marked test, which runs one serializer "
            "at a time: put it on the marker"
        )
    markers, flags, ini = context.layers()
    options = Layers((call, *markers), flags, ini).options(context.serializer, default_raises)
    return replace(options, is_in_baseline=context.baseline(), test_modules=context.test_modules)
