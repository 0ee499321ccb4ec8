"""The result of one check."""

from collections import Counter
from dataclasses import dataclass, field

from .findings import Finding
from .render import render


@dataclass(frozen=True, repr=False)
class Report:
    """What a check found. `str(report)` reads as the failure would.

    Attributes:
        findings: The failures, less those that `xfail` or the baseline covers.
        notes: The differences that fail only under `strict`.
    """

    findings: list[Finding]
    notes: list[Finding]
    _subject: str = "obj"
    _serializers: tuple[str, ...] = ()
    # Findings that `xfail` covers, each with its reason.
    _expected: list[tuple[Finding, str]] = field(default_factory=list)
    # Differences beyond those listed, by serializer.
    _left_out: dict[str, int] = field(default_factory=dict)
    # What a reader should know besides, such as an `ignore` that matched nothing.
    _remarks: tuple[str, ...] = ()
    # Whether a flag can name each of its serializers.
    _can_rerun: bool = True
    # A first line for a failure, and the lines after its findings, in place of the usual ones.
    _title: str | None = None
    _advice: tuple[str, ...] = ()
    # By a serializer without findings, what it has passed.
    _passed: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether there are no findings."""
        return not self.findings

    def _cause(self) -> BaseException | None:
        """The real exception, in the wording that most serializers share."""
        errors = {f.message: f._error for f in reversed(self.findings) if f._error is not None}
        messages = Counter(f.message for f in self.findings if f.message in errors)
        return errors[messages.most_common(1)[0][0]] if errors else None

    def __str__(self) -> str:
        return render(
            self._subject,
            self._serializers,
            self.findings,
            self._expected,
            self.notes,
            max(self._left_out.values(), default=0),
            self._remarks,
            self._can_rerun,
            self._title,
            self._advice,
            self._passed,
        )

    def __repr__(self) -> str:
        return f"<Report: {str(self).splitlines()[0]}>"


class RoundtripError(AssertionError):
    """An object did not survive.

    Args:
        report: Every finding. It is kept as the attribute `report`.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


for _public in (Finding, Report, RoundtripError):
    _public.__module__ = "pytest_roundtrip"
