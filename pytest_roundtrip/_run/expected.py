"""The `xfail` option and the baseline: which findings are expected, and which never came."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from .._compare.differences import Acceptance, Difference
from .._options.known import Expectation, Known
from .._options.merge import Options
from .._report.baseline import BaselineKey, key_of
from .._report.findings import Finding
from .._report.report import Report
from .._serializers.base import Codec
from .result import SerializerResult, finding_at

IN_BASELINE = "accepted in the baseline"


def acceptance(options: Options, codec: Codec, kind: str) -> Acceptance | None:
    """Return the function that gives the entry, of `xfail` or the baseline, for a difference."""
    if not (options.is_in_baseline or options.xfail.get(codec.name)):
        return None

    def entry_for(difference: Difference) -> Hashable:
        finding = finding_at(
            codec.name, kind, difference.place, difference.text, stored=codec.reads_stored_file
        )
        return _entry_for(finding, options)

    return entry_for


def _entry_for(finding: Finding, options: Options) -> Known | BaselineKey | None:
    known = (each for each in options.xfail.get(finding.serializer, ()) if each._covers(finding))
    key = key_of(finding)
    return next(known, key if options.is_in_baseline and options.is_in_baseline(key) else None)


def is_accepted(finding: Finding, options: Options) -> bool:
    return _entry_for(finding, options) is not None


def build_report(
    subject: str,
    results: Iterable[SerializerResult],
    options: Options,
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
            if entry := _entry_for(finding, options):
                reason = entry.reason if isinstance(entry, Known) else IN_BASELINE
                report._expected.append((finding, reason))
            else:
                report.findings.append(finding)
        report.notes.extend(result.notes)
        if result.left_out:
            report._left_out[name] = result.left_out
    return report, met
