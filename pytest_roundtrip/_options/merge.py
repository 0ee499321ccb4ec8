"""Merge the call, the markers, the flags and the ini file into one check's options."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .._errors import NothingToRunError, OptionError
from .._report.baseline import BaselineKey
from .._serializers import registry
from .._serializers.base import InlineName
from . import DEFAULTS
from .known import Known
from .parse import Refusal, words
from .table import Layer

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    serializers: tuple[str, ...]
    strict: tuple[str, ...]
    new_process: bool
    crash_guard: str
    timeout: float
    max_objects: int
    ignore: tuple[str, ...]
    # These two are keyed by the name of a serializer in this check.
    raises: Mapping[str, Refusal]
    xfail: Mapping[str, tuple[Known, ...]]
    use: Callable[[Any], object] | None = None
    probe: bool = True
    rtol: float = 0.0
    atol: float = 0.0
    match: re.Pattern[str] | None = None
    before_load: Callable[[], object] | None = None
    fresh: Callable[[], Any] | None = None
    compare: str = "all"
    # What follows isn't an option, but what the run makes of them.
    names_serializers: bool = False  # they aren't merely the default
    is_in_baseline: Callable[[BaselineKey], bool] | None = None  # None without a baseline
    hooks_run_only_in_children: bool = False  # set only by the scan
    # Gives the modules that the test runner imported in its own way.
    test_modules: Callable[[], Iterable[str]] = tuple

    # Is told which serializer or run the check has reached.
    on_progress: Callable[[str], None] = field(default=lambda _: None)

    @property
    def prints(self) -> bool:
        return self.probe and self.compare == "all"


@dataclass(frozen=True)
class Layers:
    """The places that give options."""

    test: tuple[Layer, ...] = ()  # the call, then the markers from the closest outwards
    flags: Layer = field(default_factory=dict)
    ini: Layer = field(default_factory=dict)

    def _merged(self) -> Layer:
        merged = DEFAULTS | self.ini | self.flags
        for layer in reversed(self.test):
            merged |= layer
        return merged

    def _is_contested(self, name: str) -> bool:
        return name in self.flags and any(name in layer for layer in self.test)

    def _nothing_in_common(self, name: str) -> NothingToRunError:
        test, flag = (",".join(map(str, layer[name])) for layer in (self._merged(), self.flags))
        return NothingToRunError(
            f"the test's {name} ({test}) and --roundtrip-{name}={flag} have nothing in common"
        )

    def serializers(self) -> tuple[str, ...]:
        merged = self._merged()
        protocols = merged["protocols"]
        if self._is_contested("protocols"):
            protocols = [p for p in protocols if p in self.flags["protocols"]]
            if not protocols and registry.GROUPS.intersection(merged["serializers"]):
                raise self._nothing_in_common("protocols")
        names = registry.expand(merged["serializers"], protocols)
        if self._is_contested("serializers"):
            allowed = registry.expand(self.flags["serializers"], protocols)
            names = tuple(name for name in names if name in allowed)
            if not names:
                raise self._nothing_in_common("serializers")
        return names

    def devices(self) -> tuple[str, ...]:
        names: tuple[str, ...] = self._merged()["devices"]
        if not self._is_contested("devices"):
            return names
        # "cuda" and "cuda:1" have the second in common.
        common = [
            max(name, flagged, key=len)
            for name in names
            for flagged in self.flags["devices"]
            if name in (flagged, flagged.partition(":")[0]) or flagged == name.partition(":")[0]
        ]
        if not common:
            raise self._nothing_in_common("devices")
        return tuple(dict.fromkeys(common))

    def options(self, only: tuple[str, ...] = (), default_raises: Refusal | None = None) -> Options:
        merged = self._merged()
        names = only or self.serializers()
        raises = merged.get("raises") or default_raises
        if merged.get("match") and not raises:
            raise OptionError("match: needs raises=, or roundtrip.unsupported()")
        if merged.get("compare") == "use" and not merged.get("use"):
            raise OptionError('compare="use" compares only the results of use=, so it needs use=')
        inline = [name for name in merged["serializers"] if isinstance(name, InlineName)]
        if isinstance(raises, tuple):
            raises = dict.fromkeys(names, raises)
        del merged["protocols"], merged["devices"]
        merged.update(
            serializers=names,
            names_serializers=bool(only)
            or any(
                layer.keys() & {"serializers", "protocols"}
                for layer in (*self.test, self.flags, self.ini)
            ),
            ignore=tuple(p for layer in (*self.test, self.ini) for p in layer.get("ignore", ())),
            raises=_by_serializer(raises or {}, names, inline),
            xfail=_by_serializer(merged.get("xfail") or {}, names, inline),
        )
        return Options(**merged)


def _by_serializer(
    entries: Mapping[str, T], names: Iterable[str], inline: list[InlineName]
) -> dict[str, T]:
    found: dict[str, T] = {}
    by_name: dict[str, str] = {str(name): name for name in inline}
    covered = {key: registry.expand(by_name.get(w, w) for w in words(key)) for key in entries}
    # Wider keys go first, so that `pickle0` overrides `pickle`.
    for key in sorted(entries, key=lambda key: -len(covered[key])):
        found.update((name, entries[key]) for name in covered[key] if name in names)
    return found
