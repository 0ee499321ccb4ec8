"""A scan's report, as lines for the terminal and the job summary."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from .._report.render import VERDICTS, names
from .._text import clip, plural, printable, short_name
from .matrix import in_order

_MOST_LISTED: Final = 8


def lines(scan: dict[str, Any], verbose: bool) -> Iterator[str]:
    """No line opens with the user's text, which could be a workflow command."""
    for number, entry in enumerate(scan["findings"], 1):
        yield from map(printable, _entry(number, entry, verbose))
    for group, heading in (
        ("accepted", "Accepted in the baseline"),
        ("refusals", "Refused cleanly"),
        ("dropped", "Dropped on purpose"),
    ):
        if causes := list(dict.fromkeys(map(_cause, scan[group]))):
            yield printable(f"{heading}: {_listed(causes, verbose)}")
    for reason, count in scan["skipped"].items():
        yield printable(f"Skipped {plural(count, 'object')}: {reason}")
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
    return ".".join(filter(None, (entry["type"], entry["attribute"])))


def _entry(number: int, entry: dict[str, Any], verbose: bool) -> Iterator[str]:
    example, serializers = entry["example"], names(in_order(entry["serializers"]))
    yield f"{number}. {_cause(entry)} {VERDICTS[entry['kind']]} ({entry['kind']}; {serializers})"
    yield f"   found:   {clip(example['path'], 160)}: {clip(example['message'], 400)}"
    yield f"   classes: {_listed(list(map(short_name, entry['classes'])), verbose)}"
    yield f"   test:    {example['test']}"
    yield f'   add:     roundtrip({example["variable"]}, serializers="{serializers}")'
    yield ""


def _listed(items: Sequence[str], verbose: bool) -> str:
    if verbose or len(items) <= _MOST_LISTED:
        return ", ".join(items)
    return (
        f"{', '.join(items[:_MOST_LISTED])} and {len(items) - _MOST_LISTED:,} more (-v lists all)"
    )
