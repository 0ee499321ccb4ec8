"""A scan's report, as lines for the terminal and the job summary."""

from collections.abc import Iterator, Sequence
from typing import Final

from .._report.render import names
from .._scan.causes import RootCause, ScanReport
from .._scan.results import Blame, Excuse
from .._text import clip, plural, printable, short_name
from .matrix import in_order

_MOST_LISTED: Final = 8
# By kind: what the cause does to its attributes, and what it does if it has none.
_VERBS: Final = {
    "mismatch": ("changes {}", "gives a different object"),
    "mutation": ("changes the original's {}", "changes the original"),
    "entangled": ("shares {} with the copy", "shares its state with the copy"),
    "crash": ("crashes the interpreter at {}", "crashes the interpreter"),
    "timeout": ("hangs at {}", "hangs"),
    "use": ("gives a copy that fails at {}", "gives a copy that fails in use"),
    "load": ("can't load {}", "fails to load"),
    "dump": ("can't dump {}", "fails to dump"),
}
_HEADINGS: Final = {
    Excuse.REFUSAL: "Refused cleanly",
    Excuse.DROPPED: "Dropped on purpose",
    Excuse.LIVE: "Not dumped, and excused as a live file, socket, generator, thread or process",
    Excuse.NO_EFFECT: "Differs with no effect that reading shows",
    Excuse.KNOWN_FAULT: "Known faults of torch, and not of the scanned package",
}


def lines(scan: ScanReport, verbose: bool) -> Iterator[str]:
    """No line opens with the user's text, which could be a workflow command."""
    for number, cause in enumerate(scan.findings, 1):
        yield from map(printable, _described(number, cause, verbose))
    if scan.accepted:
        yield _group("Accepted in the baseline", scan.accepted, verbose)
    for excuse, heading in _HEADINGS.items():
        if causes := scan.excused[excuse]:
            yield _group(heading, causes, verbose)
        if verbose and excuse not in (Excuse.REFUSAL, Excuse.DROPPED):
            yield from (printable(f"   found:   {_found(cause)}") for cause in causes)
    for reason, count in scan.skipped.items():
        yield printable(f"Skipped {plural(count, 'object')}: {reason}")
    for reason, count in scan.limits.items():
        yield printable(f"In {plural(count, 'test')}, {reason}")
    for error, count in scan.errors.items():
        yield printable(f"Error: in {plural(count, 'test')}, {error}")
    classes = f"{len(scan.classes):,} {'class' if len(scan.classes) == 1 else 'classes'}"
    causes_found = plural(len(scan.findings), "root cause")
    yield f"Scanned {plural(scan.objects, 'object')} of {classes}: {causes_found} to fix or accept."
    checked, unseen = scan.public_checked, scan.public_unseen
    total = len(checked) + len(unseen) + len(scan.public_skipped)
    yield (
        f"Coverage: {len(checked):,} of {total:,} public classes checked, counting parts and bases"
        + (printable(f": {_listed(list(map(short_name, checked)), verbose)}") if checked else "")
    )
    if unseen:
        listed = _listed(list(map(short_name, unseen)), verbose)
        yield printable(f"Classes that no variable held: {listed}")


def failure(scan: ScanReport) -> str | None:
    """Return the run's last line, if the scan fails it."""
    reasons = [f"found {plural(len(scan.findings), 'root cause')}"] if scan.findings else []
    if scan.errors:
        reasons.append(f"had {plural(len(scan.errors), 'error')}")
    if not scan.could_watch:
        reasons.append("could watch no test")
    return f"FAILED: the roundtrip scan {' and '.join(reasons)}" if reasons else None


def _group(heading: str, causes: list[RootCause], verbose: bool) -> str:
    return printable(f"{heading}: {_listed(list(map(_cause, causes)), verbose)}")


def _cause(cause: RootCause) -> str:
    first, *others = cause.attributes or [""]
    place = ".".join(filter(None, (cause.example.found.blame.type, first)))
    return "/".join([place, *others])


def _found(cause: RootCause) -> str:
    return f"{clip(cause.example.found.path, 160)}: {clip(cause.example.found.message, 400)}"


def _place(blame: Blame) -> str:
    if blame.hook and "." in blame.hook:
        place = f"{blame.hook}, the reducer of {blame.type}"
    else:
        place = ".".join(filter(None, (blame.type, blame.hook)))
    return f"{place} ({blame.location})" if blame.location else place


def _described(number: int, cause: RootCause, verbose: bool) -> Iterator[str]:
    example, found = cause.example, cause.example.found
    with_attributes, alone = _VERBS[found.key.kind]
    if found.missing and found.key.kind == "mismatch":
        with_attributes = "loses {}"
    attributes = _listed(cause.attributes, verbose, before_last=" and ")
    does = with_attributes.format(attributes) if attributes else alone
    yield f"{number}. {_place(found.blame)} {does}"
    if found.effect:
        yield f"   effect:  {clip(found.effect, 400)}"
    yield f"   found:   {_found(cause)}"
    yield f"   kinds:   {', '.join(cause.kinds)}"
    yield f"   classes: {_listed([*dict.fromkeys(map(short_name, cause.classes))], verbose)}"
    yield f"   test:    {example.test}"
    serializers = names(in_order(cause.serializers))
    yield f'   add:     {example.call}({example.variable}, serializers="{serializers}")'
    yield ""


def _listed(items: Sequence[str], verbose: bool, before_last: str = ", ") -> str:
    if verbose or len(items) <= _MOST_LISTED:
        return before_last.join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
    return (
        f"{', '.join(items[:_MOST_LISTED])} and {len(items) - _MOST_LISTED:,} more (-v lists all)"
    )
