"""Whether a dump holds code by value, which only the same version of Python can load."""

import pickletools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final

_MARKS: Final = (b"_create_code", b"CodeType")  # a dump without these needn't be read
_MAKES_CODE: Final = ("dill._dill _create_code", "dill.dill _create_code", "types CodeType")
_LOOKS_UP_A_TYPE: Final = (" _builtin_type", " _load_type")  # cloudpickle's, and dill's


class _Global(str):
    """A module and a name, as pickletools spells them."""


def holds_code(data: bytes) -> bool:
    """Read the opcodes, also those of a pickle that a hook has put inside this one."""
    if not any(mark in data for mark in _MARKS):
        return False
    previous: object = None
    with suppress(ValueError):  # from here on it is no pickle
        for value in _pushed(data):
            if type(value) is _Global and value in _MAKES_CODE:
                return True
            is_look_up = type(previous) is _Global and previous.endswith(_LOOKS_UP_A_TYPE)
            if is_look_up and value == "CodeType":
                return True
            # Protocols 0 to 2 write bytes as Latin-1 text.
            inner = value.encode("latin-1", "replace") if type(value) is str else value
            if isinstance(inner, bytes | bytearray) and holds_code(bytes(inner)):
                return True
            previous = value
    return False


def _pushed(data: bytes) -> Iterator[object]:
    """Yield each global and each constant that the pickle puts on its stack."""
    memo: dict[Any, object] = {}
    below = top = None
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = top
        elif opcode.name not in ("FRAME", "MARK"):
            if opcode.name.endswith("GLOBAL"):
                argument = _Global(argument or f"{below} {top}")
            below, top = top, memo.get(argument) if opcode.name.endswith("GET") else argument
            yield top
