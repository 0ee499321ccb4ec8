"""Gather a scan's findings, wherever they were made, into one entry for each place to fix."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Final

from .._report.baseline import BaselineKey
from .judging import DROPPED, LIVE, NO_EFFECT, REFUSAL
from .public_classes import public_classes

# A difference that nobody would notice comes first, and a loud failure last.
_ORDER: Final = ("mismatch", "mutation", "entangled", "crash", "timeout", "use", "load", "dump")
_GROUPS: Final = {REFUSAL: "refusals", DROPPED: "dropped", LIVE: "listed", NO_EFFECT: "listed"}
_EXAMPLE: Final = ("test", "class", "variable", "path", "message", "call")


class _Entry:
    """All that was found at one place. It doesn't grow with the number of tests."""

    def __init__(self) -> None:
        self.best: dict[str, Any] = {}  # the finding to show
        self.classes: set[str] = set()
        self.attributes: set[str] = set()
        self.keys: set[BaselineKey] = set()
        self.failing: set[BaselineKey] = set()

    def add(self, finding: dict[str, Any]) -> None:
        self.best = min(self.best or finding, finding, key=_plainness)
        self.classes.add(finding["class"])
        self.attributes.add(finding["attribute"])
        self.keys.add(key := BaselineKey(*finding["key"]))
        if not finding["listed"]:
            self.failing.add(key)

    def as_data(self) -> dict[str, Any]:
        best, kind = self.best, self.best["key"][2]
        attributes = sorted(
            self.attributes - {""}, key=lambda name: (name != best["attribute"], name)
        )
        kinds = sorted(
            {key.kind for key in self.keys}, key=lambda each: (each != kind, _rank(each))
        )
        return {
            **{name: best[name] for name in ("type", "hook", "location", "effect", "missing")},
            "attribute": next(iter(attributes), ""),
            "attributes": attributes,
            "kind": kind,
            "kinds": kinds,
            "why": best["listed"],
            "serializers": sorted({key.serializer for key in self.failing or self.keys}),
            "classes": sorted(self.classes),
            "example": {name: best[name] for name in _EXAMPLE},
        }


def _rank(kind: str) -> int:
    return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)


def _plainness(finding: dict[str, Any]) -> tuple[object, ...]:
    """Put first what fails, and has the shortest path. It is the same whichever worker found it."""
    texts = (finding[name] for name in ("path", "test", "variable", "message"))
    return bool(finding["listed"]), _rank(finding["key"][2]), len(finding["path"]), *texts


class Causes:
    def __init__(self, packages: tuple[str, ...]) -> None:
        self.packages = packages
        self.shapes: set[tuple[str, str]] = set()  # each worker checks a shape that it meets
        self.covered: set[str] = (
            set()
        )  # the classes of those objects and their parts, and the bases
        self.built: set[str] = set()
        self.skipped: Counter[str] = Counter()
        self.limits: Counter[str] = Counter()
        self.entries: dict[tuple[str, str | None], _Entry] = defaultdict(_Entry)

    def add(self, test: str, scanned: dict[str, Any]) -> None:
        self.covered.update(scanned["covered"])
        self.limits.update(set(scanned["limits"]))
        for item in scanned["items"]:
            if "skipped" in item:
                self.skipped[item["skipped"]] += 1
                self.built.update(item["names"])
                continue
            self.shapes.add((item["class"], item["shape"]))
            where = {
                "test": test,
                "call": scanned["call"],
                **{n: item[n] for n in ("class", "variable")},
            }
            for finding in item["findings"]:
                # What has no effect yet belongs to the same fix as what has one.
                group = None if finding["listed"] == NO_EFFECT else finding["listed"]
                self.entries[finding["type"], group].add(finding | where)

    def _classes(self) -> list[str]:
        return sorted({name for name, _ in self.shapes})

    def progress(self) -> str:
        failing = sum(bool(entry.failing) for entry in self.entries.values())
        return (
            f"{len(self.shapes):,} objects of {len(self._classes()):,} classes; causes: {failing:,}"
        )

    def keys(self, known: Iterable[BaselineKey]) -> set[BaselineKey]:
        """Return what belongs in the baseline: all of each failing entry, and what still occurs."""
        seen = {key for entry in self.entries.values() for key in entry.keys}
        failing = {key for entry in self.entries.values() if entry.failing for key in entry.keys}
        return failing | seen.intersection(known)

    def as_data(self, is_accepted: Callable[[BaselineKey], bool]) -> dict[str, Any]:
        """Return the JSON report's `scan`."""
        groups: dict[str, list[Any]] = {n: [] for n in ("findings", "accepted", *_GROUPS.values())}
        for entry in self.entries.values():
            failing = "accepted" if all(map(is_accepted, entry.failing)) else "findings"
            groups[_GROUPS.get(entry.best["listed"], failing)].append(entry.as_data())
        for entries in groups.values():
            entries.sort(key=lambda entry: (_rank(entry["kind"]), entry["type"]))
        public = [name for package in self.packages for name in public_classes(package)]
        return {
            "packages": list(self.packages),
            "objects": len(self.shapes),
            "classes": self._classes(),
            **groups,
            "skipped": dict(sorted(self.skipped.items())),
            "limits": dict(sorted(self.limits.items())),
            "public_checked": [name for name in public if name in self.covered],
            "public_skipped": [name for name in public if name in self.built - self.covered],
            "public_not_built": [name for name in public if name not in self.built | self.covered],
        }
