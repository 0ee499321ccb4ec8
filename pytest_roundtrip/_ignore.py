"""The `ignore` option: attribute names, and paths with `*` as the only wildcard."""

import re
from collections.abc import Iterable
from typing import Final

from ._errors import OptionError

_QUOTED: Final = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_SUBSCRIPT: Final = rf"""\[(?:{_QUOTED}|[^\]'"])+\]"""
_ENTRY: Final = rf"(?:{_SUBSCRIPT}|[^,\s])+"
_PATH: Final = rf"(?:obj|result(?=[.[])|\*)(?:\.[\w*]|{_SUBSCRIPT}|\(\)|\*|(?<=[\w*])(?<!^obj)\w)*"

# Which patterns can still match, and how far each has got.
Progress = frozenset[tuple[str, int]]


def patterns(value: object) -> tuple[str, ...]:
    is_sequence = isinstance(value, list | tuple | set | frozenset)
    found: list[str] = []
    for text in value if is_sequence else [value]:  # type: ignore[attr-defined]
        if not isinstance(text, str):
            raise OptionError(f"expected an attribute name or a path, got {text!r}")
        found += map(_pattern, re.findall(_ENTRY, text))
    return tuple(dict.fromkeys(found))


def _pattern(text: str) -> str:
    if text.isidentifier():
        return text
    if not re.fullmatch(_PATH, text):
        raise OptionError(
            f"{text!r} is neither an attribute name nor a path such as obj.layers[*].cache"
        )
    # Paths print keys as repr() does.
    return re.sub(_QUOTED, lambda key: key[0] if "'" in key[0] else f"'{key[0][1:-1]}'", text)


class Ignore:
    """Matches a path step by step, so that no path's whole text is ever needed."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self.names = frozenset(filter(str.isidentifier, entries))
        paths = frozenset((entry, 0) for entry in entries if entry not in self.names)
        # A resumed run's paths start at `result`.
        self.start = frozenset().union(
            *(self.advance(_past_stars(paths), r) for r in ("obj", "result"))
        )
        self.used: set[str] = set()  # the entries that have covered something

    @staticmethod
    def advance(progress: Progress, step: str) -> Progress:
        for char in step:
            if not progress:
                break
            progress = _past_stars(
                (pattern, at if pattern[at] == "*" else at + 1)
                for pattern, at in progress
                if pattern[at : at + 1] in ("*", char)
            )
        return progress

    def covers(self, name: str | None, progress: Progress) -> bool:
        """Whether the attribute, or the path that has got this far, is ignored."""
        if not progress and name not in self.names:
            return False
        entries = [pattern for pattern, at in progress if at == len(pattern)]
        entries += [name] if name and name in self.names else []
        self.used.update(entries)
        return bool(entries)

    def covers_path(self, steps: Iterable[str]) -> bool:
        """Whether the path with these steps after `obj` is ignored, or lies below one that is."""
        progress = self.start
        if self.covers(None, progress):
            return True
        for step in steps:
            progress = self.advance(progress, step)
            if self.covers(step[1:] if step.startswith(".") else None, progress):
                return True
        return False


def _past_stars(positions: Iterable[tuple[str, int]]) -> Progress:
    """Add the positions reached where a `*` matches nothing."""
    reached: set[tuple[str, int]] = set()
    for pattern, start in positions:
        end = len(pattern) - len(pattern[start:].lstrip("*"))
        reached.update((pattern, at) for at in range(start, end + 1))
    return frozenset(reached)
