"""What to do about the findings. Each line is as narrow as it can be."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Final

from .._text import clip
from .findings import Finding

_MOST_SUGGESTED: Final = 6


def lines(findings: Sequence[Finding]) -> Iterator[str]:
    yield from dict.fromkeys(filter(None, (finding._detail.advice for finding in findings)))
    if any(finding.kind == "use" for finding in findings):
        if all(tolerances := [f.kind == "use" and f._detail.rounding for f in findings]):
            rtol, atol = map(max, zip(*filter(None, tolerances), strict=True))
            yield f"The results differ only by rounding: rtol={rtol:g}, atol={atol:g} would pass."
        return  # a copy that breaks in use has lost something that matters
    if paths := _ignorable(findings):
        listed = ", ".join(json.dumps(path, ensure_ascii=False) for path in paths)
        yield "Make the copy keep that private state, or rebuild it on load."
        yield f"Only if a copy works without it, as `use=` can show, pass ignore=[{listed}]"


def _ignorable(findings: Sequence[Finding]) -> list[str]:
    by_shape: dict[tuple[str, ...], dict[str, None]] = {}
    for finding in findings:
        if finding._detail.private and finding.kind == "mismatch":
            steps = finding._detail.steps
            # Keys that are objects have no spelling.
            steps = tuple("[*]" if step.startswith("[<") else step for step in steps)
            shape = tuple(re.sub(r"^\[\d+\]$", "[*]", step) for step in steps)
            by_shape.setdefault(shape, {})["".join(("obj", *steps))] = None
    exact = [path for paths in by_shape.values() for path in paths]
    if len(exact) > _MOST_SUGGESTED:  # one for each layer of a model, most likely
        exact = [
            "".join(("obj", *shape)) if len(paths) > 1 else next(iter(paths))
            for shape, paths in by_shape.items()
        ]
    return [path for path in exact if clip(path, 200) == path][:_MOST_SUGGESTED]
