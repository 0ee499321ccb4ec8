"""The `xfail` option: which findings are expected, and which expectations came to nothing."""

from collections.abc import Iterable

from .._options.merge import Options
from .._report.findings import Expectation
from .._report.report import Report
from .outcome import Outcome


def build_report(
    subject: str, outcomes: Iterable[Outcome], options: Options
) -> tuple[Report, dict[Expectation, bool]]:
    """Also returns whether each expectation was met."""
    report, met = Report([], [], subject, options.serializers), {}
    for outcome in outcomes:
        name = outcome.serializer
        expectation = Expectation(name, *options.xfail[name]) if name in options.xfail else None
        if expectation:
            met[expectation] = any(map(expectation.covers, outcome.findings))
        for finding in outcome.findings:
            if expectation and expectation.covers(finding):
                report._expected.append((finding, expectation.reason))
            else:
                report.findings.append(finding)
        report.notes.extend(outcome.notes)
        if outcome.left_out:
            report._left_out[name] = outcome.left_out
    return report, met
