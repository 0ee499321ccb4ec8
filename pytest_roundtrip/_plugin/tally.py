"""One test's results as plain data, which is also its entry in the JSON report."""

import re
from dataclasses import replace
from typing import Any, Final

from .._report.findings import Finding
from .._report.report import Report
from .._run.result import SerializerResult
from .._summaries.matrix import TestEntry, worst

_SLOW_SECONDS: Final = 5
_MOST_ENTRIES: Final = 500  # a property test can check thousands of objects


class Tally:
    def __init__(self, nodeid: str, serializer: str | None, device: str | None) -> None:
        self.nodeid, self.serializer, self.device = nodeid, serializer, device
        self.checks = self.left_out = 0
        self.slow_checks: list[dict[str, Any]] = []
        self.remarks: set[str] = set()
        self.results: dict[str, str] = {}
        self.lists: dict[str, dict[Finding, dict[str, Any]]] = {
            "findings": {},
            "expected": {},
            "notes": {},
        }

    def add(self, report: Report, is_check: bool = True) -> None:
        if is_check:
            self.remarks.update(report._remarks[: _MOST_ENTRIES - len(self.remarks)])
        self.checks += is_check
        self.left_out += sum(report._left_out.values())
        for name in report._serializers:
            self.results.setdefault(name, "passed")
        for finding in report.findings:
            self._keep("findings", finding, "failed")
        for finding, reason in report._expected:
            self._keep("expected", finding, "xfailed", reason=_text(reason))
        for note in report.notes:
            self._keep("notes", note, "passed")

    def add_time(self, subject: str, seconds: float, results: list[SerializerResult]) -> None:
        if seconds > _SLOW_SECONDS and len(self.slow_checks) < _MOST_ENTRIES:
            by_serializer = {str(r.serializer): round(r.seconds, 2) for r in results if r.seconds}
            slow = {"subject": _text(subject), "seconds": round(seconds, 1)}
            self.slow_checks.append(slow | {"by_serializer": by_serializer})

    def _keep(self, section: str, finding: Finding, result: str, **extra: str) -> None:
        self.results[finding.serializer] = worst(self.results[finding.serializer], result)
        kept = self.lists[section]
        # Without the exception, which would keep its frames alive.
        key = replace(finding, _error=None)
        if key not in kept and len(kept) >= _MOST_ENTRIES:
            self.left_out += 1
            return
        kept[key] = {
            "serializer": finding.serializer,
            "kind": finding.kind,
            "path": _text(finding.path),
            "message": _text(finding.message),
            "after_use": finding.after_use,
            "topic": finding.topic,
            **extra,
        }

    def as_data(self) -> TestEntry | None:
        if not self.checks:
            return None
        findings, expected, notes = (list(kept.values()) for kept in self.lists.values())
        return TestEntry(
            id=self.nodeid,
            name=without_parameter(self.nodeid, self.serializer),
            outcome="passed",  # the reporter knows better, once the test has ended
            device=self.device,
            checks=self.checks,
            results=self.results,
            findings=findings,
            expected=expected,
            notes=notes,
            left_out=self.left_out,
            remarks=sorted(map(_text, self.remarks)),
            slow_checks=self.slow_checks,
        )


def without_parameter(nodeid: str, value: str | None) -> str:
    if not value:
        return nodeid
    name = re.escape(value)
    return re.sub(rf"\[{name}\](?=$|@)|(?<=\[){name}-|-{name}(?=[-\]])", "", nodeid, count=1)


def _text(text: str) -> str:
    """xdist can't send a lone surrogate."""
    return text.encode(errors="backslashreplace").decode()
