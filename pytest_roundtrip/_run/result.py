"""What became of the object under one serializer, and how its findings are made."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from .._attempt import without_machinery
from .._compare.differences import EQUAL, Change, Differences
from .._diagnose.search import Culprit
from .._guard.raised import Raised, Warned
from .._report.findings import Cause, Detail, Finding
from .._snapshot.hooks import declaring_class
from .._snapshot.model import NO_OBJECT
from .._snapshot.places import Place
from .._text import type_name
from .._use.calls import Used
from .._use.probes import Probed


@dataclass(frozen=True)
class SerializerResult:
    serializer: str
    findings: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    left_out: int = 0
    loaded: bool = False
    # Whether it must never run in the test's process.
    harmful: bool = False
    # Whether using the copy would use the original.
    entangled: bool = False
    # Whether its differences may only be those between a child's pid and the test's.
    may_be_from_pid: bool = False
    suffix: str = ""  # of its messages, if the copy was in another interpreter
    remote_error: Raised | None = None
    probed: tuple[Probed, ...] = ()
    used: Used | None = None
    copy: Any = NO_OBJECT
    dump_digest: bytes | None = None
    warnings: tuple[Warned, ...] = ()
    ignores_used: frozenset[str] = frozenset()

    def failing(
        self,
        kind: str,
        place: Place,
        message: str,
        error: BaseException | None = None,
        **detail: Any,
    ) -> "SerializerResult":
        finding = self._finding(kind, place, message, None, **detail)
        finding = replace(finding, _error=error and without_machinery(error))
        return replace(self, findings=(*self.findings, finding))

    def failing_at(
        self,
        kind: str,
        culprit: Culprit,
        text: str,
        error: BaseException | None = None,
        **detail: Any,
    ) -> "SerializerResult":
        """With a message that opens with the part's type."""
        message = f"({culprit.type_name}): {text}"
        return self.failing(kind, culprit.place, message, error, part=culprit.type_name, **detail)

    def differing(
        self,
        kind: str,
        differences: Differences,
        failing_topics: Collection[str] = (),
        advice: Callable[[bool], str] = lambda _: "",
    ) -> "SerializerResult":
        """Differences on other topics become notes, if they are between original and copy."""
        if not differences.counts:
            return self
        findings, notes = list(self.findings), list(self.notes)
        for each in differences.kept:
            fails = each.topic is None or each.topic in failing_topics
            if fails or (kind == "mismatch" and each.topic != EQUAL):
                detail = {"private": each.private, "rounding": each.rounding}
                detail["stale"] = each.change is Change.STALE
                finding = self._finding(
                    kind, each.place, each.text, each.topic, **detail, advice=advice(each.of_tensor)
                )
                (findings if fails else notes).append(finding)
        left_out = self.left_out + sum(map(differences.left_out, (None, *failing_topics)))
        return replace(self, findings=tuple(findings), notes=tuple(notes), left_out=left_out)

    def _finding(self, kind: Any, place: Place, message: str, topic: Any, **detail: Any) -> Finding:
        details = Detail(place.steps(), _cause(place), **detail)
        return Finding(
            self.serializer, kind, place.path, message + self.suffix, False, topic, details
        )

    def with_later(
        self, findings: Iterable[Finding], notes: Iterable[Finding] = ()
    ) -> "SerializerResult":
        """Add what shows only after the original was printed or used."""
        seen = {(each.kind, each.path, each.topic) for each in (*self.findings, *self.notes)}
        new = [
            [replace(f, after_use=True) for f in group if (f.kind, f.path, f.topic) not in seen]
            for group in (findings, notes)
        ]
        return replace(self, findings=(*self.findings, *new[0]), notes=(*self.notes, *new[1]))

    def as_plain_data(self) -> "SerializerResult":
        """Without the exceptions and the copy, which also lets the copy be finalized."""
        return replace(
            self,
            findings=tuple(replace(finding, _error=None) for finding in self.findings),
            probed=tuple(each._replace(error=None) for each in self.probed),
            copy=NO_OBJECT,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not NO_OBJECT}


def _cause(place: Place) -> Cause:
    if place.owner is None:
        return Cause()
    cls, attribute = place.owner
    return Cause(type_name(declaring_class(cls, attribute) if attribute else cls), attribute)
