"""What a class's methods do with its attributes, read from their bytecode."""

import dis
import gc
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
)
from typing import Any, Final, NamedTuple

from .classes import HEAP_TYPE, attributes, find, flags, mro, namespace

_COLLECTIONS: Final = frozenset(map(id, (tuple, list, set, frozenset, dict)))
_WITHOUT_CODE: Final = (MemberDescriptorType, GetSetDescriptorType, MethodDescriptorType)
_COMPARISONS: Final = {"is": dis.opmap["IS_OP"], "==": dis.opmap["COMPARE_OP"]}
_ASSIGNMENT: Final = re.compile(
    b"[%s]" % re.escape(bytes([dis.opmap["STORE_ATTR"], dis.opmap["DELETE_ATTR"]]))
)
_MOST_WRAPPERS: Final = 4


class Uses(NamedTuple):
    """The attributes that some code uses, on whichever object."""

    read: frozenset[str]
    assigned_to_self: frozenset[str]
    given_a_value: frozenset[str]  # assigned anything but a literal None
    spelt_out: frozenset[str]  # its strings, which may reach `setattr` or `__dict__`


def strings(values: Iterable[object]) -> Iterator[str]:
    """Yield the strings among these values, and in the collections among them."""
    for value in values:
        if type(value) is str:
            yield value
        elif id(type(value)) in _COLLECTIONS:
            yield from (item for item in value if type(item) is str)  # type: ignore[attr-defined]


def with_nested(code: CodeType) -> Iterator[CodeType]:
    if code.co_name == "__annotate__":  # from Python 3.14; its strings are only annotated names
        return
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from with_nested(constant)


def codes_of(member: Any, depth: int = _MOST_WRAPPERS) -> Iterator[CodeType]:
    """Yield the code of a function, or of those that a descriptor or a decorator wraps."""
    if type(member) is FunctionType:
        yield from with_nested(member.__code__)
        inner = [*gc.get_referents(*member.__closure__ or ()), vars(member).get("__wrapped__")]
    elif type(member) not in _WITHOUT_CODE and find(type(member), "__get__")[0]:
        held = (*gc.get_referents(member), *attributes(member).values())
        inner = list({id(part): part for part in held}.values())
    else:
        return
    for part in inner if depth else ():
        yield from codes_of(part, depth - 1)


def methods(cls: type) -> Iterator[tuple[str, CodeType]]:
    """Yield the code of the class and its bases, each piece with the name of its member."""
    for base in mro(cls):
        for name, member in namespace(base).items() if flags(base) & HEAP_TYPE else ():
            yield from ((name, code) for code in codes_of(member))


def codes_named(cls: type, names: Iterable[str]) -> Iterator[CodeType]:
    """Yield the code of these members, in the class and its bases."""
    members = (namespace(base).get(name) for base in mro(cls) for name in names)
    return (code for member in members if member is not None for code in codes_of(member))


@lru_cache(1 << 14)
def uses(code: CodeType) -> Uses:
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    # An assignment loads its value, then its object.
    valued = (
        store.argval
        for (value, _), store in zip(pairwise(steps), steps[2:], strict=False)
        if store.opname == "STORE_ATTR" and (value.opname, value.argval) != ("LOAD_CONST", None)
    )
    # From Python 3.13, one instruction may load two variables.
    own = (
        store.argval
        for holder, store in pairwise(steps)
        if store.opname == "STORE_ATTR"
        and code.co_varnames[:1] == tuple(strings([holder.argval]))[-1:]
    )
    return Uses(
        frozenset(each.argval for each in steps if each.opname in ("LOAD_ATTR", "LOAD_METHOD")),
        frozenset(own),
        frozenset(valued),
        frozenset(strings(code.co_consts)),
    )


def assigned(code: CodeType) -> set[str]:
    """Return the attributes that it assigns or deletes. This is far quicker than `dis`."""
    raw, found = code.co_code, set()
    for match in _ASSIGNMENT.finditer(raw[::2]):
        at = 2 * match.start()
        high = raw[at - 1] if at and raw[at - 2] == dis.EXTENDED_ARG else 0
        found.add(code.co_names[high << 8 | raw[at + 1]])
    return found


def assigns(code: CodeType, name: str) -> bool:
    return name in code.co_names and name in assigned(code)


def annotated(cls: type) -> list[str]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return list(annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF))
    annotations = namespace(cls).get("__annotations__")
    return list(annotations) if type(annotations) is dict else []


def may_assign(code: CodeType, name: str) -> bool:
    """Say whether it assigns the attribute, or has its name as a string to do that with."""
    return assigns(code, name) or name in strings(code.co_consts)


def declaring_class(cls: type, attribute: str) -> type:
    """Return the furthest base whose own methods set the attribute, to stand for all its heirs."""
    for base in reversed(mro(cls)):
        functions = (member for member in namespace(base).values() if type(member) is FunctionType)
        if any(assigns(function.__code__, attribute) for function in functions):
            return base
    return cls


def compares(code: CodeType) -> bool:
    return any(map(code.co_code[::2].__contains__, _COMPARISONS.values()))


def compared_with(operator: str, code: CodeType) -> Iterator[str]:
    """Yield each global's or attribute's name that stands on one side of `is`, or of `==`."""
    opcode = _COMPARISONS[operator]
    steps = list(dis.get_instructions(code)) if opcode in code.co_code[::2] else []
    for at in (at for at, each in enumerate(steps) if each.opcode == opcode):
        if operator == "is" and steps[at - 1].opname == "LOAD_CONST":  # as in `DEFAULT is None`
            continue
        # The right side ends just before it, and the left side before that.
        right = at - 1
        while steps[right].opname in ("LOAD_ATTR", "EXTENDED_ARG"):
            right -= 1
        for side in (steps[at - 1], steps[right - 1]):
            if side.opname in ("LOAD_GLOBAL", "LOAD_ATTR"):
                yield side.argval
