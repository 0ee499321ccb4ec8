"""The functions that users call, and every other public name."""

from collections.abc import Callable, Iterable, Mapping
from re import Pattern
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from . import _context
from ._check.check import check
from ._check.expected import build_report
from ._errors import NothingToRunError, OptionError, UnknownOptionError
from ._options.merge import Layers, Options
from ._options.parse import Refusal
from ._options.table import parse_layer
from ._report.findings import Finding as Finding
from ._report.report import Report, RoundtripError
from ._serializers import registry
from ._serializers.registry import register_serializer as register_serializer
from ._snapshot.registry import register_adapter as register_adapter

T = TypeVar("T")
_Classes = type[BaseException] | tuple[type[BaseException], ...]


class _Keywords(TypedDict, total=False):
    serializers: str | Iterable[str]
    protocols: str | int | Iterable[int]
    strict: bool | str | Iterable[str]
    new_process: bool
    crash_guard: str
    timeout: float
    max_objects: int
    ignore: str | Iterable[str]
    use: Callable[[Any], object] | None
    probe: bool
    rtol: float
    atol: float
    raises: _Classes | Mapping[str, _Classes] | None
    match: str | Pattern[str] | None
    xfail: Mapping[str, str | tuple[str, str]] | None


if TYPE_CHECKING:
    from typing_extensions import Unpack


def roundtrip_report(obj: object, /, **options: "Unpack[_Keywords]") -> Report:
    """Check `obj` and return the findings without raising them."""
    __tracebackhide__ = True
    return _run(obj, options, raising=False)[0]


def assert_roundtrip(obj: T, /, **options: "Unpack[_Keywords]") -> T:
    """Check `obj`, and raise one `RoundtripError` for all findings.

    Returns an unused copy of `obj` as it was passed in, made by the last serializer that passed.
    """
    __tracebackhide__ = True
    copy: T = _assert(obj, options)
    return copy


def assert_unsupported(obj: object, /, **options: "Unpack[_Keywords]") -> None:
    """Check that every serializer refuses `obj` cleanly, by default with a `TypeError`."""
    __tracebackhide__ = True
    _assert(obj, options, default_raises=(TypeError,))


class Roundtrip:
    """The `roundtrip` fixture: `assert_roundtrip`, with `assert_unsupported` as `.unsupported`."""

    __call__ = staticmethod(assert_roundtrip)
    unsupported = staticmethod(assert_unsupported)

    def __repr__(self) -> str:
        return "<roundtrip>"


def _assert(obj: object, given: Mapping[str, object], default_raises: Refusal | None = None) -> Any:
    __tracebackhide__ = True
    report, copy = _run(obj, given, raising=True, default_raises=default_raises)
    if not report.ok:
        raise RoundtripError(report) from report._cause()
    if {finding.serializer for finding, _ in report._expected} == set(report._serializers):
        _context.current().xfail("; ".join(dict.fromkeys(reason for _, reason in report._expected)))
    return copy


def _run(
    obj: object, given: Mapping[str, object], raising: bool, default_raises: Refusal | None = None
) -> tuple[Report, Any]:
    __tracebackhide__ = True
    context = _context.current()
    try:
        options = _options(given, context, default_raises)
    except NothingToRunError as error:
        context.skip(error)
    except OptionError as error:
        raise error.with_traceback(None) from None  # the mistake is in the call, not in here
    subject = type(obj).__name__  # a use can change it
    outcomes, copy, devices = check(obj, options, wants_copy=raising)
    report, met = build_report(subject, outcomes, options)
    # A report can't be added to later, so the expectations in its own call are settled now.
    if not ((raising or not given.get("xfail")) and context.defer(met)):
        report.findings.extend(expected.unmet() for expected in met if not met[expected])
    context.record(report, devices)
    return report, copy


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
    for name in options.serializers:  # a missing library is an error of the options too
        registry.get(name)
    return options
