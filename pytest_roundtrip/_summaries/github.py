"""The matrix as Markdown, appended to a GitHub Actions job summary."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final

from .._text import clip, printable
from . import matrix
from .matrix import TestEntry

# GitHub drops a step's whole summary if it passes 1 MiB.
_LIMIT: Final = 1 << 20
_RESERVE: Final = 4096  # for the closing line, and for whatever the step appends later
_CELLS: Final = {"passed": "ok", "failed": "**FAIL**", "xfailed": "xfail", None: ""}


def append(path: str, entries: Sequence[TestEntry], scan: Iterable[str] = ()) -> None:
    """`scan` has the lines of a scan's report."""
    with Path(path).open("ab") as file:
        if lines := [_text(line.strip(), 1000) + "  " if line else "" for line in scan]:
            text = "\n".join(["", "### pytest-roundtrip scan", "", *lines, ""]).encode()
            room = max((_LIMIT - _RESERVE - file.tell()) // 2, 0)
            file.write(text if len(text) <= room else text[:room].rpartition(b"\n")[0])
        if entries:
            file.write(_markdown(entries, room=_LIMIT - _RESERVE - file.tell()).encode())


def _markdown(entries: Sequence[TestEntry], room: int) -> str:
    lines = ["", "### pytest-roundtrip", "", *(f"{line}\n" for line in matrix.totals(entries))]
    # Failures go first, so that they are the last to be cut.
    shown = sorted(
        (row for row in matrix.rows(entries) if row.result != "passed"),
        key=lambda row: row.result != "failed",
    )
    if serializers := matrix.columns(shown):
        lines += [_row("test", *map(_text, serializers)), _row("---", *[":-:"] * len(serializers))]
    room -= len("\n".join(lines).encode())
    if room < 0:
        return ""
    for position, row in enumerate(shown):
        line = _row(_text(row.name), *(_CELLS[row.results.get(name)] for name in serializers))
        room -= len(line.encode()) + 1
        if room < 0:
            lines += [
                "",
                f"{len(shown) - position:,} more tests are left out, to fit the size limit.",
            ]
            break
        lines.append(line)
    return "\n".join(lines) + "\n"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: str, width: int = 300) -> str:
    """Character references are shown as they are, by Markdown and by HTML."""
    # An underscore within a word, and a colon between words, mean nothing, and ids have many.
    active = r"[&<>|\\`*\[\]~$!#@]|(?<![^\W_])_|_(?![^\W_])|:(?=/)|(?<![\w:]):|(?<=www)\."
    return re.sub(active, lambda found: f"&#{ord(found[0])};", clip(printable(text), width))
