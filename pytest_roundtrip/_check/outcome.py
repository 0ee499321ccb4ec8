"""What became of the object under one serializer."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from .._attempt import without_machinery
from .._compare.differences import Differences
from .._report.findings import Finding
from .._use.calls import Used
from .._use.probes import Probed


@dataclass
class Outcome:
    serializer: str
    findings: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    left_out: int = 0
    where: str = ""  # added to messages, once the work has moved to another interpreter
    changed_original: bool = False
    has_copy: bool = False
    probed: list[Probed] = field(default_factory=list)
    use_copy: Callable[[], Used] | None = None

    def fail(self, kind: str, path: str, message: str, error: BaseException | None = None) -> None:
        cause = None if error is None else without_machinery(error)
        self.findings.append(
            Finding(self.serializer, kind, path, message + self.where, _error=cause)
        )

    def add(
        self, kind: str, differences: Differences, failing_topics: Collection[str] = ()
    ) -> None:
        """Differences on other topics become notes, if they are between original and copy."""
        if not differences.counts:
            return
        for path, message, topic, ignorable in differences.kept:
            finding = Finding(
                self.serializer, kind, path, message + self.where, topic=topic, _ignorable=ignorable
            )
            if topic is None or topic in failing_topics:
                self.findings.append(finding)
            elif kind == "mismatch":
                self.notes.append(finding)
        self.left_out += sum(map(differences.left_out, (None, *failing_topics)))

    def add_after_use(self, later: "Outcome") -> None:
        known = len(self.findings)
        for mine, theirs in ((self.findings, later.findings), (self.notes, later.notes)):
            seen = {(finding.kind, finding.path, finding.topic) for finding in mine}
            mine += [
                replace(f, after_use=True) for f in theirs if (f.kind, f.path, f.topic) not in seen
            ]
        if len(self.findings) > known:
            self.left_out = max(self.left_out, later.left_out)

    def as_plain_data(self) -> "Outcome":
        findings = [replace(finding, _error=None) for finding in self.findings]
        return replace(self, findings=findings, probed=[], use_copy=None)
