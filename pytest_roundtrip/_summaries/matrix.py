"""A run's results as a matrix of tests by serializer, for any format to draw."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, TypedDict

from .._text import plural

_SEVERITY: Final = ("passed", "xfailed", "failed")
_FAMILIES: Final = ("pickle", "dill", "cloudpickle")


class TestEntry(TypedDict):
    """One test's results, as plain data."""

    id: str
    name: str  # the id without the serializer: items that differ only in that share a row
    outcome: str
    device: str | None
    checks: int
    results: dict[str, str]
    findings: list[dict[str, Any]]
    expected: list[dict[str, Any]]
    notes: list[dict[str, Any]]
    left_out: int
    remarks: list[str]
    slow_checks: list[dict[str, Any]]


@dataclass
class Row:
    name: str
    results: dict[str, str] = field(default_factory=dict)
    notes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def result(self) -> str:
        return worst(*self.results.values())


def worst(*results: str) -> str:
    return max(results, key=_SEVERITY.index)


def rows(entries: Iterable[TestEntry]) -> list[Row]:
    found: dict[str, Row] = {}
    for entry in entries:
        row = found.setdefault(entry["name"], Row(entry["name"]))
        row.results |= entry["results"]
        row.notes += entry["notes"]
    return sorted(found.values(), key=lambda row: row.name)


def in_order(serializers: Iterable[str]) -> list[str]:
    def rank(name: str) -> tuple[int, str]:
        family = re.sub(r"\d$", "", name)
        return _FAMILIES.index(family) if family in _FAMILIES else len(_FAMILIES), name

    return sorted(set(serializers), key=rank)


def columns(shown: Iterable[Row]) -> list[str]:
    return in_order(name for row in shown for name in row.results)


def totals(entries: Sequence[TestEntry]) -> list[str]:
    results = Counter(result for entry in entries for result in entry["results"].values())
    checks = plural(sum(entry["checks"] for entry in entries), "check")
    counts = ", ".join(f"{results[name]:,} {name}" for name in reversed(_SEVERITY) if results[name])
    lines = [f"{checks} in {plural(len(entries), 'test')}; by serializer: {counts}"]
    topics = Counter(note["topic"] for entry in entries for note in entry["notes"])
    if topics:
        listed = ", ".join(f"{count:,} {topic}" for topic, count in sorted(topics.items()))
        lines.append(f"{plural(topics.total(), 'note')}: {listed}")
    return lines
