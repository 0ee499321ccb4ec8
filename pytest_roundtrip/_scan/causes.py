"""Gather a scan's findings, wherever they were made, into one entry for each place to fix."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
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
        self.examples: dict[tuple[BaselineKey, ...], dict[str, Any]] = {}  # by their keys
        self.classes: set[str] = set()
        self.attributes: set[str] = set()
        self.holders: set[tuple[str, str | None] | None] = set()

    def add(self, finding: dict[str, Any]) -> None:
        keys = _keys_of(finding)
        self.examples[keys] = min(self.examples.get(keys, finding), finding, key=_plainness)
        self.classes.add(finding["class"])
        self.attributes.add(finding["attribute"])
        self.holders.add(finding["holder"] and tuple(finding["holder"]))

    @property
    def keys(self) -> set[BaselineKey]:
        return {key for keys in self.examples for key in keys}

    @property
    def failing(self) -> dict[tuple[BaselineKey, ...], dict[str, Any]]:
        return {keys: found for keys, found in self.examples.items() if not found["listed"]}

    def as_data(self, shown: Collection[dict[str, Any]]) -> dict[str, Any]:
        """Describe the entry, with the plainest of these findings as its example."""
        best = min(shown or self.examples.values(), key=_plainness)
        kind = best["key"][2]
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
            "serializers": sorted({keys[0].serializer for keys in self.failing or self.examples}),
            "classes": sorted(self.classes),
            "example": {name: best[name] for name in _EXAMPLE},
        }


def _with_bases_joined(entries: dict[tuple[str, str | None], _Entry]) -> Iterator[_Entry]:
    """Make one entry of those for several bases that only ever failed in one class."""
    alike: dict[tuple[Any, str | None], list[_Entry]] = defaultdict(list)
    for (name, group), entry in entries.items():
        holder = next(iter(entry.holders)) if len(entry.holders) == 1 else None
        alike[holder or name, group].append(entry)
    for (holder, _), (first, *others) in alike.items():
        if not others:
            yield first
            continue
        joined, place = _Entry(), dict(zip(("type", "location"), holder, strict=True))
        for entry in (first, *others):
            joined.examples |= {keys: found | place for keys, found in entry.examples.items()}
            joined.classes |= entry.classes
            joined.attributes |= entry.attributes
        yield joined


def _keys_of(finding: dict[str, Any]) -> tuple[BaselineKey, ...]:
    """Return the baseline's entries that accept it: its own, and that of the place to fix.

    Which parts differ below that place depends on which instance the scan met first.
    """
    own = BaselineKey(*finding["key"])
    place = own._replace(type=finding["type"], attribute=finding["attribute"])
    return (own, place) if finding["is_indirect"] else (own,)


def _rank(kind: str) -> int:
    return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)


def _plainness(finding: dict[str, Any]) -> tuple[object, ...]:
    """Put first what fails, with the shortest path. It is the same whichever worker found it."""
    texts = (finding[name] for name in ("path", "test", "variable", "message"))
    is_vague = not finding["attribute"]  # the entry's first line names attributes
    return bool(finding["listed"]), _rank(finding["key"][2]), is_vague, len(finding["path"]), *texts


class Causes:
    def __init__(self, packages: tuple[str, ...]) -> None:
        self.packages = packages
        self.shapes: set[tuple[str, str]] = set()  # each worker checks a shape that it meets
        # The classes of those objects and their parts, and the bases.
        self.covered: set[str] = set()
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
        failing = sum(bool(entry.failing) for entry in _with_bases_joined(self.entries))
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
        for entry in _with_bases_joined(self.entries):
            new = [f for keys, f in entry.failing.items() if not any(map(is_accepted, keys))]
            data = entry.as_data(new)
            groups[_GROUPS.get(data["why"], "findings" if new else "accepted")].append(data)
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
