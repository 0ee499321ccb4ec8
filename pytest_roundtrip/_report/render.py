"""Write a report as text: a first line that stands alone, then each cause once."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Final

from .._text import clip, plural, printable
from . import advice
from .findings import Finding

_MOST_CHARACTERS: Final = {"findings": 6000, "expected": 1000, "notes": 1000}
_PATH_WIDTH: Final = 160
_LINE_WIDTH: Final = 700
VERDICTS: Final = {
    "dump": "cannot be dumped",
    "load": "cannot be loaded",
    "crash": "crashes the interpreter",
    "timeout": "hangs",
    "mismatch": "comes back different",
    "mutation": "is changed by the dump or load",
    "entangled": "is shared with the original",
    "use": "fails in use",
    "refusal": "is not refused cleanly",
    "xpass": "passes although a failure is expected",
}


def names(serializers: Iterable[str]) -> str:
    """Join names, with runs such as pickle0, pickle1, pickle2 written as pickle0-2."""

    def run_of(entry: tuple[int, str]) -> object:
        numbered = re.fullmatch(r"(pickle|dill|cloudpickle)([0-5])", entry[1])
        return (numbered[1], int(numbered[2]) - entry[0]) if numbered else entry

    runs = [[name for _, name in run] for _, run in groupby(enumerate(serializers), run_of)]
    return ", ".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1][-1]}" for run in runs)


def render(
    subject: str,
    serializers: Sequence[str],
    findings: Sequence[Finding],
    expected: Sequence[tuple[Finding, str]],
    notes: Sequence[Finding],
    left_out: int,
    remarks: Sequence[str],
    can_rerun: bool,
    own_title: str | None,
    own_advice: Sequence[str],
    passes: Mapping[str, str],
) -> str:
    failed = {finding.serializer for finding in findings}
    xfailed = {finding.serializer for finding, _ in expected}
    passed = [name for name in serializers if name not in failed | xfailed]
    rows = _capped(_rows((f.kind, f, "") for f in findings), "findings", left_out)
    rows += _capped(_rows(("xfail", f, f" [{reason}]") for f, reason in expected), "expected")
    if findings and own_title and notes:  # the cause is known, so the notes explain nothing
        rows.append(("...", f"{plural(len(notes), 'note')} left out; see the summary under -v", ""))
    else:
        rows += _capped(_rows(("note", note, "") for note in notes), "notes")
    if passed and rows:
        rows.append(("ok", names(passed), passes.get(passed[0], "") if len(passed) == 1 else ""))

    total = plural(len(serializers), "serializer")
    if findings:
        first = min(findings, key=lambda finding: finding.kind not in ("crash", "timeout"))
        cause = f"{clip(first.path, _PATH_WIDTH)} {VERDICTS[first.kind]}"
        title = f"fails {len(failed)} of {total}: {cause}{' after use' * first.after_use}"
    else:
        title = f"passes {f'{len(passed)} of ' if xfailed else ''}{total}"
    kind_width = max((len(kind) for kind, _, _ in rows), default=0)
    names_width = min(max((len(who) for _, who, text in rows if text), default=0), 32)
    lines = [
        own_title if findings and own_title else f"{clip(subject, 80)} {title}",
        *(
            f"  {kind:{kind_width}}  {who:{names_width}}  {text}".rstrip()
            for kind, who, text in rows
        ),
        *(own_advice if own_title else advice.lines(findings)),
        *remarks,
    ]
    if findings and len(serializers) > 1 and can_rerun and not own_title:
        lines.append(f"Rerun one with --roundtrip-serializers={findings[0].serializer}")
    return "\n".join(map(printable, lines))


def _rows(entries: Iterable[tuple[str, Finding, str]]) -> list[tuple[str, str, str]]:
    """One for each cause, however many paths lead to it and however each serializer words it."""
    causes: dict[tuple[object, ...], list[Finding]] = {}
    for label, finding, suffix in entries:
        cause = finding._detail.cause
        if finding.kind == "dump" and cause.type_name:
            key: tuple[object, ...] = cause, finding._detail.part
        else:
            key = cause if cause.attribute else finding.path, finding.message
        causes.setdefault((label, suffix, finding.topic, finding.after_use, *key), []).append(
            finding
        )
    return [
        (str(label), names(dict.fromkeys(f.serializer for f in alike)), _text(alike, str(suffix)))
        for (label, suffix, *_), alike in causes.items()
    ]


def _text(alike: list[Finding], suffix: str) -> str:
    first = alike[0]
    message = Counter(f.message for f in alike if f.path == first.path).most_common(1)[0][0]
    # A message that opens with the part's type reads on from the path.
    text = f"{clip(first.path, _PATH_WIDTH)}{' ' if first._detail.part else ': '}{message}"
    text = clip(printable(text + suffix), _LINE_WIDTH)
    if others := list(dict.fromkeys(f.path for f in alike if f.path != first.path)):
        more = f" and {len(others) - 2:,} more" if len(others) > 2 else ""
        text += f"; also at {', '.join(clip(path, 60) for path in others[:2])}{more}"
    if first.topic:
        text += f" [{first.topic}]"
    return f"{text} [after use]" if first.after_use else text


def _capped(
    rows: list[tuple[str, str, str]], section: str, left_out: int = 0
) -> list[tuple[str, str, str]]:
    # The first row of each kind and set of serializers goes first, so that none is crowded out.
    firsts = {row[:2]: row for row in reversed(rows)}
    room, shown = _MOST_CHARACTERS[section], []
    for row in sorted(rows, key=lambda row: firsts[row[:2]] is not row)[:25]:
        room -= len(row[1]) + len(row[2]) + 50
        if room < 0:
            break
        shown.append(row)
    if hidden := len(rows) - len(shown) + left_out:
        noun = "more note" if section == "notes" else "more difference"
        shown.append(("...", f"{plural(hidden, noun)} left out", ""))
    return shown
