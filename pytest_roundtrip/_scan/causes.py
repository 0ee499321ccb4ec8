"""Gather a scan's items, wherever they ran, into one entry for each root cause."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Final

from .._report.baseline import BaselineKey
from .public_classes import public_classes

# A difference that nobody would notice comes first, and a loud failure last.
_ORDER: Final = ("mismatch", "mutation", "entangled", "crash", "timeout", "use", "load", "dump")


class Causes:
    def __init__(self, packages: tuple[str, ...]) -> None:
        self.packages = packages
        self.objects = 0
        self.checked: set[str] = set()
        self.covered: set[str] = set()  # bare names: those classes, their parts' and the bases
        self.built: set[str] = set()
        self.skipped: Counter[str] = Counter()
        self.entries: dict[tuple[Any, ...], dict[str, Any]] = {}

    def add(self, test: str, items: Iterable[dict[str, Any]]) -> None:
        for item in items:
            self.built.add(item["class"].rpartition(".")[2])
            if "skipped" in item:
                self.skipped[item["skipped"]] += 1
                continue
            self.objects += 1
            self.checked.add(item["class"])
            self.covered.update(item["bases"])
            kinds = {(f["key"][2], f["key"][3]) for f in item["findings"] if not f["listed"]}
            for finding in item["findings"]:
                *_, kind, serializer, _ = finding["key"]
                # A copy that differs may also fail to print, which is the same fault.
                if kind != "use" or ("mismatch", serializer) not in kinds:
                    self._add(test, item, finding)

    def _add(self, test: str, item: dict[str, Any], finding: dict[str, Any]) -> None:
        culprit, attribute, kind, serializer, _ = finding["key"]
        # The shortest path is the easiest to read, and the same whichever worker found it.
        example = {"test": test, "class": item["class"], "variable": item["variable"]}
        example |= {"path": finding["path"], "message": finding["message"]}
        entry = self.entries.setdefault(
            (culprit, attribute, kind, finding["listed"]),
            {"type": culprit, "attribute": attribute, "kind": kind, "example": example},
        )
        entry["example"] = min(entry["example"], example, key=lambda e: (len(e["path"]), e["test"]))
        entry["classes"] = sorted({*entry.get("classes", ()), item["class"]})
        entry["serializers"] = sorted({*entry.get("serializers", ()), serializer})

    def progress(self) -> str:
        failing = sum(not listed for *_, listed in self.entries)
        return f"{self.objects:,} objects of {len(self.checked):,} classes; causes: {failing:,}"

    def keys(self) -> set[BaselineKey]:
        return {
            key
            for (*_, listed), entry in self.entries.items()
            if not listed
            for key in _keys(entry)
        }

    def as_data(self, is_accepted: Callable[[BaselineKey], bool]) -> dict[str, Any]:
        """Also the JSON report's `scan`."""
        groups: dict[str, list[Any]] = {
            "findings": [],
            "accepted": [],
            "refusals": [],
            "dropped": [],
        }
        for (*_, listed), entry in sorted(self.entries.items(), key=lambda pair: _rank(pair[1])):
            failing = "accepted" if all(map(is_accepted, _keys(entry))) else "findings"
            groups[{"refusal": "refusals", "dropped": "dropped", None: failing}[listed]].append(
                entry
            )
        public = {
            name: name.rpartition(".")[2] for p in self.packages for name in public_classes(p)
        }
        return {
            "packages": list(self.packages),
            "objects": self.objects,
            "classes": sorted(self.checked),
            **groups,
            "skipped": dict(sorted(self.skipped.items())),
            "public_checked": [name for name, bare in public.items() if bare in self.covered],
            "public_skipped": [
                name for name, bare in public.items() if bare in self.built - self.covered
            ],
            "public_not_built": [
                name
                for name, bare in public.items()
                if bare not in self.covered and bare not in self.built
            ],
        }


def _keys(entry: dict[str, Any]) -> list[BaselineKey]:
    return [
        BaselineKey(entry["type"], entry["attribute"], entry["kind"], s)
        for s in entry["serializers"]
    ]


def _rank(entry: dict[str, Any]) -> tuple[int, str, str]:
    kind = entry["kind"]
    return _ORDER.index(kind) if kind in _ORDER else len(_ORDER), entry["type"], entry["attribute"]
