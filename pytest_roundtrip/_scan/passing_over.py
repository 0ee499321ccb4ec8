"""Let a test's own parts pass through pickle as they are, so that the rest can be checked."""

from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from typing import IO, Any, Final

from .._serializers.base import Codec

_passed: Final[dict[int, object]] = {}  # only ever filled in a child


def _part_with(identity: int) -> object:
    return _passed[identity]


def codec_for(codec: Codec, is_passed_over: Callable[[object], bool]) -> Codec:
    """Return the codec with that change, if it is the standard library's pickle."""
    if not (codec.builtin and codec.name.startswith("pickle") and codec.replayable):
        return codec

    class PassesOver:
        def reducer_override(self, part: object) -> Any:
            if not is_passed_over(part):
                return NotImplemented
            _passed[id(part)] = part
            return _part_with, (id(part),)

    def pickler(mixin: type, file: IO[bytes]) -> Any:
        assert codec.pickler is not None
        return codec.pickler(type("Mixed", (mixin, PassesOver), {}), file)

    def dumps(obj: object) -> bytes:
        pickler(type("Plain", (), {}), file := BytesIO()).dump(obj)
        return file.getvalue()

    return replace(codec, dumps=dumps, pickler=pickler)
