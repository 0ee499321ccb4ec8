"""One more copy for `use`, whose tensors are aligned in memory as the original's are.

Weights that are mapped from a file start at odd addresses, which can change a result's last digits.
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
from .result import Results


@dataclass(frozen=True)
class AlignedCopy:
    original: Original
    codec: Codec
    dump: Any
    misalignments: dict[int, int]  # by the original's node
    used_as_loaded: Used  # of that serializer's ordinary copy

    @classmethod
    def prepare(
        cls, original: Original, codecs: Mapping[str, Codec], results: Results
    ) -> "AlignedCopy | None":
        """Dump a misaligned original before `use` changes it. The rest waits until it is needed."""
        record = original.record
        if (
            not original.use_runner
            or record.is_on_a_device
            or not (alignment := _libraries.alignment())
        ):
            return None
        nodes = (n for n, values in record.elements.items() if values.is_tensor and values.memory)
        found = {node: by for node in nodes if (by := alignment.misalignment(record.objects[node]))}
        used_here = {n: r for n, r in results.items() if r.used and r.may_be_repeated_here}
        if not (found and (result := live.result_to_copy(original, codecs, used_here))):
            return None
        assert result.used is not None
        dump, error = original.dump(codec := codecs[result.serializer])
        return None if error else cls(original, codec, dump, found, result.used)

    @property
    def spare_pickles(self) -> dict[str, bytes]:
        """The dump, by its serializer, if another copy can be loaded from it as well."""
        return {self.codec.name: self.dump} if self.codec.replayable else {}

    @cached_property
    def used(self) -> Used | None:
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
