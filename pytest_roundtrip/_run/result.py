"""What became of the object under one serializer, and how its findings are made."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from .._attempt import functions_of, without_machinery
from .._compare.differences import EQUAL, Change, Difference, Differences
from .._diagnose.search import Culprit
from .._report.findings import Cause, Detail, Finding
from .._snapshot.code import declaring_class
from .._snapshot.places import Place
from .._system.raised import Raised, Warned
from .._text import message_of, type_name
from .._use.probes import Probed
from .._use.runner import Used
from .sources import Source


class SerializerResult(NamedTuple):
    serializer: str
    source: Source = Source.TEST_PROCESS
    findings: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    left_out: int = 0
    loaded: bool = False
    entangled: bool = False  # using the copy would use the original
    suffix: str = ""  # of its messages, if the copy was in another interpreter
    remote_error: Raised | None = None
    probed: tuple[Probed, ...] = ()
    used: Used | None = None
    copy: Any = None  # the one that was examined, if it may be handed to the caller
    dump_digest: bytes | None = None
    warnings: tuple[Warned, ...] = ()
    ignores_used: frozenset[str] = frozenset()
    remarks: tuple[str, ...] = ()
    is_of_stored_file: bool = False
    seconds: float = 0.0

    @property
    def was_in_other_interpreter(self) -> bool:
        return bool(self.suffix)

    @property
    def may_be_repeated_here(self) -> bool:
        """Whether this process alone can make another such copy."""
        return not (self.was_in_other_interpreter or self.source is Source.NEEDS_PROCESS_GROUP)

    @property
    def is_harmful(self) -> bool:
        """Whether it crashes, hangs or does damage, and so must not run in the test's process."""
        return any(finding._detail.harmful for finding in self.findings)

    def failing(
        self,
        kind: str,
        place: Place,
        message: str,
        error: BaseException | None = None,
        **detail: Any,
    ) -> "SerializerResult":
        if error is not None:
            detail |= {"frames": functions_of(error), "refused_call": _refused_call(error)}
        finding = self._finding(kind, place, message, **detail)
        finding = replace(finding, _error=error and without_machinery(error))
        return self._replace(findings=(*self.findings, finding))

    def failing_at(
        self,
        kind: str,
        culprit: Culprit,
        text: str,
        error: BaseException | None = None,
        **detail: Any,
    ) -> "SerializerResult":
        """Add a finding whose message opens with the part's type."""
        message = f"({culprit.type_name}): {text}"
        return self.failing(kind, culprit.place, message, error, part=culprit.type_name, **detail)

    def differing(
        self,
        kind: str,
        differences: Differences,
        failing_topics: Collection[str] = (),
        advice: Callable[[Difference], str] = lambda _: "",
    ) -> "SerializerResult":
        """Add the differences. Those on other topics become notes, unless they are mutations."""
        if not differences.counts:
            return self
        findings, notes = list(self.findings), list(self.notes)
        for each in differences.kept:
            fails = each.topic is None or each.topic in failing_topics
            is_noted = kind == "mismatch" or (kind == "use" and self.is_of_stored_file)
            if fails or (is_noted and each.topic != EQUAL):
                finding = self._finding(
                    kind,
                    each.place,
                    each.text,
                    topic=each.topic,
                    private=each.private,
                    rounding=each.rounding.tolerance
                    if each.rounding and each.rounding.is_proven
                    else None,
                    is_stale_hash=each.change is Change.STALE,
                    missing=each.change is Change.MISSING and not each.place.what,
                    advice=advice(each),
                    evidence=each.evidence,
                )
                (findings if fails else notes).append(finding)
        left_out = self.left_out + sum(map(differences.left_out, (None, *failing_topics)))
        return self._replace(findings=tuple(findings), notes=tuple(notes), left_out=left_out)

    def _finding(self, kind: str, place: Place, message: str, **detail: Any) -> Finding:
        return finding_at(self.serializer, kind, place, message + self.suffix, **detail)

    @property
    def is_clean(self) -> bool:
        """Whether a child gave the verdict and found nothing, so that it may go on unasked."""
        return self.source is Source.CHILD and not (self.findings or self.entangled)

    def with_later(
        self, later: "SerializerResult", findings: Iterable[Finding], notes: Iterable[Finding] = ()
    ) -> "SerializerResult":
        """Add those of a second round's findings and notes that the first didn't have."""
        seen = {(f.kind, f._detail.steps, f.topic) for f in (*self.findings, *self.notes)}
        new_findings, new_notes = (
            [
                replace(f, after_use=True)
                for f in group
                if (f.kind, f._detail.steps, f.topic) not in seen
            ]
            for group in (findings, notes)
        )
        return self._replace(
            source=later.source if later.source.is_unguarded else self.source,
            findings=(*self.findings, *new_findings),
            notes=(*self.notes, *new_notes),
            left_out=max(self.left_out, later.left_out if new_findings else 0),
            ignores_used=self.ignores_used | later.ignores_used,
        )

    def with_only_harm(self) -> "SerializerResult":
        """Keep only the harm from a trial in another interpreter that the test didn't ask for."""
        harm = (finding for finding in self.findings if finding._detail.harmful)
        findings = (replace(f, message=f.message.removesuffix(self.suffix)) for f in harm)
        return SerializerResult(self.serializer, findings=tuple(findings))

    def as_plain_data(self) -> "SerializerResult":
        """Drop the exceptions, which can't go to another process."""
        return self._replace(
            findings=tuple(replace(finding, _error=None) for finding in self.findings),
            probed=tuple(each._replace(error=None) for each in self.probed),
            copy=None,
        )


Results = dict[str, SerializerResult]  # by serializer


def finding_at(
    serializer: str, kind: Any, place: Place, message: str, topic: Any = None, **detail: Any
) -> Finding:
    details = Detail(place.steps(), _cause(place), **detail)
    return Finding(serializer, kind, place.path, message, False, topic, details)


def _refused_call(error: BaseException) -> str:
    named = re.search(r"(__\w+__)\(\)", message_of(error))
    return named[1] if named else ""


def _cause(place: Place) -> Cause:
    if place.owner is None:
        return Cause()
    cls, attribute = place.owner
    return Cause(type_name(declaring_class(cls, attribute) if attribute else cls), attribute)
