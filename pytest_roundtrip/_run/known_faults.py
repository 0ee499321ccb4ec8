"""Say of a finding that it is a known fault of a library, and what works instead."""

from dataclasses import replace
from functools import cache

from .. import _libraries
from .._report.findings import Finding
from .._snapshot.model import Recording
from .._snapshot.places import nodes_along
from .result import SerializerResult


def explained(record: Recording, result: SerializerResult) -> SerializerResult:
    if not result.findings:
        return result
    return result._replace(findings=tuple(_explained(record, each) for each in result.findings))


def _explained(record: Recording, finding: Finding) -> Finding:
    @cache
    def way() -> list[object]:
        return [record.objects[node] for _, node in nodes_along(record, finding._detail.steps)]

    text = f"{finding.serializer} {finding.kind} {finding.path}: {finding.message}"
    for library, faults in _libraries.known_faults():
        if fault := faults.fault_in(text, way):
            known = f"a known fault of {library}: {fault.reason}; {fault.works} works"
            detail = finding._detail._replace(fault_of=library)
            return replace(finding, message=f"{finding.message}; {known}", _detail=detail)
    return finding
