"""Notes on a dump that is larger than it should be."""

from typing import Any, Final

from .._compare.differences import Difference, Differences
from .._serializers.base import Codec
from .._snapshot.model import NodeKind, Recording
from .original import Original
from .result import SerializerResult

_DEFINITIONS: Final = (NodeKind.CLASS, NodeKind.FUNCTION)
_FACTOR: Final = 10  # protocol 0 alone can make bytes six times as long
_ALLOWANCE: Final = 1 << 16


def with_size_notes(
    result: SerializerResult, original: Original, codec: Codec, data: Any
) -> SerializerResult:
    message = codec.why_too_large(data)
    if type(data) is bytes and original.options.compare == "all":
        message = _why_too_large(original.record, len(data))
    if not message:
        return result
    (found := Differences()).add(Difference(original.search.root().place, message).as_note("size"))
    return result.differing("mismatch", found, original.options.strict)


def _why_too_large(record: Recording, size: int) -> str | None:
    if size < _ALLOWANCE:
        return None
    shown = sum(values.size for values in record.elements.values()) + 16 * len(record.cells)
    if size > _FACTOR * shown + _ALLOWANCE:
        shown += sum(map(_length, record.cells))
    is_all_shown = not (record.opaque or any(form.kind in _DEFINITIONS for form in record.forms))
    if size <= _FACTOR * shown + _ALLOWANCE or not is_all_shown:
        return None
    return (
        f"the dump is over {10 ** (len(str(size // shown)) - 1):,} times as large as the data "
        "that the object shows; a view is saved with all of its base, unless it is cloned"
    )


def _length(cell: object) -> int:
    if isinstance(cell, str | bytes):
        return len(cell)
    return cell.bit_length() // 3 if type(cell) is int else 0
