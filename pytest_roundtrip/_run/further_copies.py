"""More copies for `use`, which show whether a result's last digits depend on the serializer.

They also depend on the addresses of weights that are mapped from a file, and on the order in which
a device happens to add up.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .. import _libraries
from .._attempt import attempt
from .._serializers.base import Codec
from .._snapshot.places import places
from .._use.runner import Used
from . import live
from .original import Original
from .result import Results, SerializerResult


@dataclass(frozen=True)
class SpareDump:
    original: Original
    codec: Codec
    dump: Any

    @property
    def pickles(self) -> dict[str, bytes]:
        """The dump, by its serializer, if another copy can be loaded from it as well."""
        return {self.codec.name: self.dump} if self.codec.replayable else {}


class ForSpread(SpareDump):
    """For a use whose work a device does."""

    def use_another(self) -> Used | None:
        assert self.original.use_runner is not None
        copy, error = self.original.load(self.codec, self.dump)
        return None if error else self.original.use_runner.on_copy(copy)


@dataclass(frozen=True)
class ForAlignment(SpareDump):
    """For an original whose tensors are aligned otherwise than a copy's."""

    misalignments: dict[int, int]  # by the original's node
    used_as_loaded: Used  # of that serializer's ordinary copy

    @cached_property
    def used_when_aligned(self) -> Used | None:
        """Of a copy whose tensors are aligned in memory as the original's are."""
        original, alignment = self.original, _libraries.alignment()
        assert original.use_runner is not None
        assert alignment is not None
        copy, error = original.load(self.codec, self.dump)
        if error is not None:
            return None
        record, by_node = original.recorder.record(copy), self.misalignments
        wanted = {at.steps(): by_node[n] for n, at in places(original.record) if n in by_node}
        parts = ((record.objects[node], wanted.get(at.steps())) for node, at in places(record))
        _, error = attempt(alignment.move, [(part, by) for part, by in parts if by])
        return None if error else original.use_runner.on_copy(copy)


def prepare(original: Original, codecs: Mapping[str, Codec], results: Results) -> SpareDump | None:
    """Dump the original before `use` changes it. The rest waits until it is needed."""
    used_here = {n: r for n, r in results.items() if r.used and r.may_be_repeated_here}
    if not used_here:
        return None
    if original.record.is_on_a_device or any(map(_ends_on_a_device, used_here.values())):
        return _for_spread(original, codecs, used_here)
    return _for_alignment(original, codecs, used_here)


def _for_spread(
    original: Original, codecs: Mapping[str, Codec], results: Results
) -> ForSpread | None:
    results = {n: r for n, r in results.items() if _gives_many_copies(codecs[n])}
    if not (result := live.result_to_copy(original, codecs, results)):
        return None
    dump, error = original.dump(codec := codecs[result.serializer])
    return None if error else ForSpread(original, codec, dump)


def _for_alignment(
    original: Original, codecs: Mapping[str, Codec], results: Results
) -> ForAlignment | None:
    found = _misalignments(original)
    if not (found and (result := live.result_to_copy(original, codecs, results))):
        return None
    assert result.used is not None
    dump, error = original.dump(codec := codecs[result.serializer])
    return None if error else ForAlignment(original, codec, dump, found, result.used)


def _ends_on_a_device(result: SerializerResult) -> bool:
    return bool(result.used and result.used.result and result.used.result.is_on_a_device)


def _gives_many_copies(codec: Codec) -> bool:
    """Say whether each load of one dump is known to give a new copy."""
    return codec.builtin and not codec.dump_makes_copy


def _misalignments(original: Original) -> dict[int, int]:
    if not (alignment := _libraries.alignment()):
        return {}
    record = original.record
    nodes = (n for n, values in record.elements.items() if values.is_tensor and values.memory)
    return {node: by for node in nodes if (by := alignment.misalignment(record.objects[node]))}
