"""A scan's report, as lines for the terminal and the job summary."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from .._report.render import names
from .._text import clip, plural, printable, short_name
from .matrix import in_order

_MOST_LISTED: Final = 8
# By kind: what the entry does to its attributes, and what it does if it has none.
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
_HEADINGS: Final = (
    ("accepted", None, "Accepted in the baseline"),
    ("refusals", "refusal", "Refused cleanly"),
    ("dropped", "dropped", "Dropped on purpose"),
    (
        "listed",
        "live resource",
        "Not dumped, and excused for a live file, socket, generator, thread or process",
    ),
    ("listed", "no effect", "Differs with no effect that reading shows"),
)


def lines(scan: dict[str, Any], verbose: bool) -> Iterator[str]:
    """No line opens with the user's text, which could be a workflow command."""
    for number, entry in enumerate(scan["findings"], 1):
        yield from map(printable, _entry(number, entry, verbose))
    for group, why, heading in _HEADINGS:
        if entries := [entry for entry in scan[group] if entry["why"] == why]:
            yield printable(f"{heading}: {_listed(list(map(_cause, entries)), verbose)}")
        if verbose and group == "listed":
            yield from (printable(f"   found:   {_found(entry)}") for entry in entries)
    for reason, count in scan["skipped"].items():
        yield printable(f"Skipped {plural(count, 'object')}: {reason}")
    for reason, count in scan["limits"].items():
        yield printable(f"In {plural(count, 'test')}, {reason}")
    classes = f"{len(scan['classes']):,} class{'es' * (len(scan['classes']) != 1)}"
    causes_found = plural(len(scan["findings"]), "root cause")
    objects = plural(scan["objects"], "object")
    yield f"Scanned {objects} of {classes}: {causes_found} to fix or accept."
    checked, not_built = scan["public_checked"], scan["public_not_built"]
    total = len(checked) + len(not_built) + len(scan["public_skipped"])
    yield (
        f"Coverage: {len(checked):,} of {total:,} public classes checked, counting parts and bases"
        + (printable(f": {_listed(list(map(short_name, checked)), verbose)}") if checked else "")
    )
    if not_built:
        yield printable(f"No test built: {_listed(list(map(short_name, not_built)), verbose)}")


def _cause(entry: dict[str, Any]) -> str:
    first, *others = entry["attributes"] or [""]
    return ".".join(filter(None, (entry["type"], first))) + "".join(f"/{name}" for name in others)


def _found(entry: dict[str, Any]) -> str:
    return f"{clip(entry['example']['path'], 160)}: {clip(entry['example']['message'], 400)}"


def _entry(number: int, entry: dict[str, Any], verbose: bool) -> Iterator[str]:
    example, serializers = entry["example"], names(in_order(entry["serializers"]))
    place = ".".join(filter(None, (entry["type"], entry["hook"])))
    place += f" ({entry['location']})" if entry["location"] else ""
    with_attributes, alone = _VERBS[entry["kind"]]
    with_attributes = (
        "loses {}" if entry["missing"] and entry["kind"] == "mismatch" else with_attributes
    )
    *others, last = entry["attributes"] or [""]
    attributes = " and ".join(filter(None, (_listed(others, verbose), last)))
    yield f"{number}. {place} {with_attributes.format(attributes) if attributes else alone}"
    if entry["effect"]:
        yield f"   effect:  {clip(entry['effect'], 400)}"
    yield f"   found:   {_found(entry)}"
    yield f"   kinds:   {', '.join(entry['kinds'])}"
    yield f"   classes: {_listed([*dict.fromkeys(map(short_name, entry['classes']))], verbose)}"
    yield f"   test:    {example['test']}"
    yield f'   add:     {example["call"]}({example["variable"]}, serializers="{serializers}")'
    yield ""


def _listed(items: Sequence[str], verbose: bool) -> str:
    if verbose or len(items) <= _MOST_LISTED:
        return ", ".join(items)
    return (
        f"{', '.join(items[:_MOST_LISTED])} and {len(items) - _MOST_LISTED:,} more (-v lists all)"
    )
