"""The `xfail` option and the baseline: which findings are expected, and which never came."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from .._options.known import Expectation
from .._options.merge import Options
from .._report.findings import Finding
from .._report.report import Report
from .result import SerializerResult

IN_BASELINE = "accepted in the baseline"


def build_report(
    subject: str,
    results: Iterable[SerializerResult],
    options: Options,
    is_accepted: Callable[[Finding], bool],
) -> tuple[Report, dict[Expectation, bool]]:
    """Return the report, and whether each expectation was met."""
    results = list(results)
    names = tuple(dict.fromkeys(result.serializer for result in results))
    report, met = Report([], [], subject, names), dict[Expectation, bool]()
    for result in results:
        name, known = result.serializer, options.xfail.get(result.serializer, ())
        # What a hook drops on purpose used to fail, and a test may still expect that.
        dropped = (replace(note, topic=None) for note in result.notes if note.topic == "dropped")
        seen = (*result.findings, *dropped)
        for each in known:
            expectation = Expectation(name, each)
            met[expectation] = met.get(expectation) or any(map(each._covers, seen))
        for finding in result.findings:
            reason = next((each.reason for each in known if each._covers(finding)), None)
            if reason is not None or is_accepted(finding):
                report._expected.append((finding, IN_BASELINE if reason is None else reason))
            else:
                report.findings.append(finding)
        report.notes.extend(result.notes)
        if result.left_out:
            report._left_out[name] = result.left_out
    return report, met
