"""The summary at the end of a run: at most 80 columns, and no need for colour."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Final

from .._report.render import names
from .._text import clip, printable
from . import matrix
from .matrix import Row, TestEntry

_WIDTH: Final = 80
_LEAST_NAME_WIDTH: Final = 30
_MOST_NOTES: Final = 10
_MOST_SLOW: Final = 5
_OLD_PROTOCOLS: Final = ("pickle0", "pickle1", "pickle2")
_MARKS: Final = {"passed": ".", "failed": "F", "xfailed": "x", None: ""}
_SHORT: Final = {"pickle": "p", "dill": "dill", "cloudpickle": "cp"}


def lines(entries: Sequence[TestEntry], verbose: bool) -> Iterator[str]:
    shown = [row for row in matrix.rows(entries) if verbose or row.result != "passed"]
    for block in _blocks(matrix.columns(shown)):
        yield from _table([row for row in shown if row.results.keys() & block], block)
    if shown:
        yield ". passed  F failed  x expected failure  p0-p5 pickle protocols  cp cloudpickle"
    if verbose:
        for row in shown:
            yield from _notes(row)
    remarks = sorted({(entry["name"], each) for entry in entries for each in entry["remarks"]})
    for name, remark in remarks[: None if verbose else _MOST_NOTES]:
        line = _fit(f"{name}: {remark}", 4 * _WIDTH)
        yield from textwrap.wrap(line, _WIDTH, initial_indent="- ", subsequent_indent="| ")
    if len(remarks) > _MOST_NOTES and not verbose:
        yield f"- and {len(remarks) - _MOST_NOTES:,} more remarks; -v lists them"
    yield from _slowest(entries)
    for line in matrix.totals(entries):
        yield from textwrap.wrap(line, _WIDTH)
    if not verbose and any(entry["notes"] for entry in entries):
        yield "Notes are differences that fail only under --roundtrip-strict; -v lists them."


def _slowest(entries: Sequence[TestEntry]) -> Iterator[str]:
    checks = [(entry["id"], each) for entry in entries for each in entry["slow_checks"]]
    checks = sorted(checks, key=lambda pair: -pair[1]["seconds"])[:_MOST_SLOW]
    if checks:
        yield "The slowest checks:"
    for test, check in checks:
        times = check["by_serializer"]
        line = f"{check['seconds']:.0f} s, {check['subject']} in {test}"
        if sum(times.get(name, 0) for name in _OLD_PROTOCOLS) > sum(times.values()) / 2:
            line += '; protocols 0 to 2 took most of that, and protocols="3-5" leaves them out'
        line = _fit(line, 4 * _WIDTH)
        yield from textwrap.wrap(line, _WIDTH, initial_indent="- ", subsequent_indent="| ")


def _heading(serializer: str) -> str:
    known = re.fullmatch(r"(pickle|dill|cloudpickle)(\d?)", serializer)
    return _SHORT[known[1]] + known[2] if known else _fit(serializer, 20)


def _blocks(serializers: list[str]) -> Iterator[list[str]]:
    """More serializers than fit side by side go into further tables."""
    block: list[str] = []
    for name in serializers:
        if sum(len(_heading(other)) + 1 for other in (*block, name)) > _WIDTH - _LEAST_NAME_WIDTH:
            yield block
            block = []
        block.append(name)
    if block:
        yield block


def _table(rows: list[Row], serializers: list[str]) -> Iterator[str]:
    headings = list(map(_heading, serializers))
    labels = [_label(row.name, _WIDTH - len(" ".join(headings)) - 2) for row in rows]
    width = max(map(len, labels))
    yield f"{'':{width}}  {' '.join(headings)}"
    for label, row in zip(labels, rows, strict=True):
        marks = (_MARKS[row.results.get(name)] for name in serializers)
        cells = (mark.ljust(len(heading)) for mark, heading in zip(marks, headings, strict=True))
        yield f"{label:{width}}  {' '.join(cells)}".rstrip()


def _notes(row: Row) -> Iterator[str]:
    causes: dict[str, list[str]] = {}
    for note in row.notes:
        topic = f"{note['topic']}, after use" if note["after_use"] else note["topic"]
        text = f"{topic}: {note['path']}: {note['message']}"
        causes.setdefault(text, []).append(note["serializer"])
    if causes:
        yield _fit(f"notes of {row.name}", _WIDTH)
    for text in sorted(causes)[:_MOST_NOTES]:
        line = _fit(f"{text} ({names(matrix.in_order(causes[text]))})", 4 * _WIDTH)
        # No line may open with the user's text, which could be a workflow command.
        yield from textwrap.wrap(line, _WIDTH, initial_indent="  - ", subsequent_indent="  | ")
    if len(causes) > _MOST_NOTES:
        yield f"  - and {len(causes) - _MOST_NOTES:,} more"


def _label(name: str, width: int) -> str:
    """Where the id is too long, the file goes first."""
    if len(name) > width and "::" in name:
        name = name.partition("::")[2]
    return _fit(name, width)


def _fit(text: str, width: int) -> str:
    # A wide or combining character would push the columns out of line.
    narrow = "".join(
        ascii(c)[1:-1] if unicodedata.east_asian_width(c) in "WF" or unicodedata.combining(c) else c
        for c in printable(text)
    )
    return clip(re.sub(r"^\s*:", r"\\x3a", narrow), width)
