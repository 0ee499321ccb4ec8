"""A scan's report, as the JSON report's `scan`."""

from typing import Any

from .._scan.causes import RootCause, ScanReport
from .._scan.results import Excuse


def as_data(scan: ScanReport) -> dict[str, Any]:
    listed = (Excuse.LIVE, Excuse.NO_EFFECT, Excuse.KNOWN_FAULT)
    groups = {
        "findings": scan.findings,
        "accepted": scan.accepted,
        "refusals": scan.excused[Excuse.REFUSAL],
        "dropped": scan.excused[Excuse.DROPPED],
        "listed": [cause for excuse in listed for cause in scan.excused[excuse]],
    }
    return {
        "packages": list(scan.packages),
        "objects": scan.objects,
        "classes": scan.classes,
        **{name: list(map(_described, causes)) for name, causes in groups.items()},
        "skipped": scan.skipped,
        "limits": scan.limits,
        "errors": scan.errors,
        "public_checked": scan.public_checked,
        "public_skipped": scan.public_skipped,
        "public_not_built": scan.public_unseen,
    }


def _described(cause: RootCause) -> dict[str, Any]:
    example, found = cause.example, cause.example.found
    return {
        "type": found.blame.type,
        "hook": found.blame.hook,
        "location": found.blame.location,
        "effect": found.effect,
        "missing": found.missing,
        "attribute": next(iter(cause.attributes), ""),
        "attributes": cause.attributes,
        "kind": cause.kinds[0],
        "kinds": cause.kinds,
        "why": found.excuse and found.excuse.value,
        "serializers": cause.serializers,
        "classes": cause.classes,
        "example": {
            "test": example.test,
            "class": example.cls,
            "variable": example.variable,
            "path": found.path,
            "message": found.message,
            "call": example.call,
        },
    }
