"""A scan's report, as the JSON report's `scan`."""

from typing import Any

from .._scan.causes import Entry, ScanReport
from .._scan.results import Excuse


def as_data(scan: ScanReport) -> dict[str, Any]:
    listed = (Excuse.LIVE, Excuse.NO_EFFECT, Excuse.KNOWN_FAULT)
    groups = {
        "findings": scan.findings,
        "accepted": scan.accepted,
        "refusals": scan.excused[Excuse.REFUSAL],
        "dropped": scan.excused[Excuse.DROPPED],
        "listed": [entry for excuse in listed for entry in scan.excused[excuse]],
    }
    return {
        "packages": list(scan.packages),
        "objects": scan.objects,
        "classes": scan.classes,
        **{name: list(map(_entry, entries)) for name, entries in groups.items()},
        "skipped": scan.skipped,
        "limits": scan.limits,
        "errors": scan.errors,
        "public_checked": scan.public_checked,
        "public_skipped": scan.public_skipped,
        "public_not_built": scan.public_unseen,
    }


def _entry(entry: Entry) -> dict[str, Any]:
    example, found = entry.example, entry.example.found
    return {
        "type": found.blame.type,
        "hook": found.blame.hook,
        "location": found.blame.location,
        "effect": found.effect,
        "missing": found.missing,
        "attribute": next(iter(entry.attributes), ""),
        "attributes": entry.attributes,
        "kind": entry.kinds[0],
        "kinds": entry.kinds,
        "why": found.excuse and found.excuse.value,
        "serializers": entry.serializers,
        "classes": entry.classes,
        "example": {
            "test": example.test,
            "class": example.cls,
            "variable": example.variable,
            "path": found.path,
            "message": found.message,
            "call": example.call,
        },
    }
