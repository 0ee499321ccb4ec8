"""Decide which of an object's findings a user of the library would notice."""

from collections.abc import Callable, Iterator
from typing import Any, Final

from .._report.baseline import key_of
from .._report.findings import TOPICS, Finding
from .._run.check import codecs_for
from .._run.original import Original
from .._run.result import SerializerResult
from .._serializers.base import Codec
from .._text import printable, type_name
from .analysis import Analysis, analyse, way_to
from .blame import blame, holds_a_live_resource
from .suite_code import SuiteCode

# Why a finding is only listed.
REFUSAL, DROPPED, LIVE, NO_EFFECT = "refusal", "dropped", "live resource", "no effect"
_CHANGED: Final = "the dump changed the original"


def judge(
    original: Original,
    results: list[SerializerResult],
    suite: SuiteCode,
    on_limit: Callable[[str], None],
) -> list[dict[str, Any]]:
    """Return the findings and the dropped parts as plain data, each with its place to fix."""
    codecs = {codec.name: codec for codec in codecs_for(original.obj, original.options)}
    found = []
    for result in results:
        for finding, analysis, listed in _judged(
            original, codecs[result.serializer], result, suite
        ):
            if analysis.is_cut_short:
                on_limit("reading an object was cut short, so an effect may have gone unseen")
            texts = {"path": finding.path, "message": finding.message, "effect": analysis.effect}
            found.append(
                analysis.blame._asdict()
                | {name: text and printable(text) for name, text in texts.items()}
                | {
                    "key": list(key_of(finding)),
                    "listed": listed,
                    "missing": finding._detail.missing,
                }
            )
    return found


def _judged(
    original: Original, codec: Codec, result: SerializerResult, suite: SuiteCode
) -> Iterator[tuple[Finding, Analysis, str | None]]:
    def plainly(finding: Finding) -> Analysis:
        way = way_to(original.record, finding)
        # Only an attribute's holder can drop it. Any other fault is the innermost object's.
        is_own = finding.topic != "dropped"
        return Analysis(
            blame(
                way, finding, suite.is_scanned, lambda p: is_own or p.steps != finding._detail.steps
            )
        )

    mismatches = [
        f
        for f in result.findings
        if f.kind == "mismatch" and not (f.topic or f._detail.is_stale_hash)
    ]
    changes = [
        f for f in result.findings if f.kind == "mutation" and f.message.startswith(_CHANGED)
    ]
    printing = [f for f in result.findings if f.kind == "use"] if mismatches else []
    is_strict = set(original.options.strict) == set(TOPICS)
    for group in filter(None, (mismatches, changes)):
        analyses = analyse(original, codec, group, suite.is_scanned)
        # A copy that differs and can't be printed has one fault, and that is its effect.
        if group is mismatches and printing and not any(each.effect for each in analyses):
            analyses = [each._replace(effect=printing[0].message) for each in analyses]
        for finding, analysis in zip(group, analyses, strict=True):
            yield finding, analysis, None if analysis.effect or is_strict else NO_EFFECT

    others = [f for f in result.findings if f not in (*mismatches, *changes, *printing)]
    dumps = [finding for finding in others if finding.kind == "dump"]
    is_live = any(holds_a_live_resource(way_to(original.record, f), f) for f in dumps)
    for finding in others:
        listed = LIVE if is_live and finding.kind == "dump" else None
        yield (
            finding,
            plainly(finding),
            REFUSAL if _is_refusal(original, finding, suite) else listed,
        )
    yield from ((note, plainly(note), DROPPED) for note in result.notes if note.topic == "dropped")


def _is_refusal(original: Original, finding: Finding, suite: SuiteCode) -> bool:
    """Say whether a class of the library refuses on purpose. Holding another's is a fault."""
    cls = type(way_to(original.record, finding)[-1].obj)
    is_culprit = type_name(cls) == finding._detail.part
    return finding._detail.deliberate and is_culprit and suite.is_scanned(cls)
