"""The short list of types that can be checked in the test's own process, with no guard."""

import copyreg
from types import FunctionType
from typing import Final

from .. import _libraries
from .._text import type_name
from .classes import find, is_native, mro, namespace, package_of

_PLAIN: Final = frozenset(
    {
        *("object", "int", "float", "complex", "str", "bytes", "bytearray", "range", "slice"),
        *("list", "tuple", "dict", "set", "frozenset", "ellipsis", "builtin_function_or_method"),
        *("collections.OrderedDict", "collections.deque", "collections.defaultdict"),
        *("datetime.date", "datetime.time", "datetime.datetime", "datetime.timedelta"),
        *("datetime.timezone", "decimal.Decimal", "fractions.Fraction", "uuid.UUID"),
        *("types.SimpleNamespace", "functools.partial", "re.Pattern"),
    }
)
# A class of the user's may have these: neither a serializer nor printing calls them.
_IDLE_MEMBERS: Final = frozenset(
    {
        *("__module__", "__qualname__", "__doc__", "__dict__", "__weakref__", "__slots__"),
        *("__annotations__", "__annotate_func__", "__annotations_cache__", "__slotnames__"),
        *("__firstlineno__", "__static_attributes__", "__constants__", "__classdictcell__"),
        *("__init__", "__call__", "forward"),
    }
)
# A serializer looks these up on the instance too.
INSTANCE_HOOKS: Final = frozenset(
    {"__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__deepcopy__"}
)


def is_listed(cls: type) -> bool:
    name = type_name(cls)
    is_scalar = name.startswith("numpy.") and "numpy.generic" in map(type_name, mro(cls))
    if not (name in _PLAIN or name.startswith(_libraries.INERT) or is_scalar):
        return False
    # A namesake, or a class that a test has patched, is not the one that the list means.
    hooks = (namespace(base).get(hook) for base in mro(cls) for hook in INSTANCE_HOOKS)
    authors = {str(f.__module__).partition(".")[0] for f in hooks if type(f) is FunctionType}
    return authors <= {package_of(cls)}


def is_inert(cls: type) -> bool:
    """Whether it is listed, or only adds data and ordinary methods to a listed class."""
    if is_listed(cls):
        return True
    if type(cls) is not type or cls in copyreg.dispatch_table:
        return False
    bases = mro(cls)
    added = [base for base in bases if not is_listed(base)]
    listed = next(filter(is_listed, bases))
    # A native base rebuilds its subclass by calling it, or by calling what it overrides.
    if any(map(is_native, (*added, *bases[:-1]))):
        return False
    return not any(
        name not in _IDLE_MEMBERS
        and (
            str(name).startswith("__")
            or find(listed, name)[0] is not None
            or (type(member) is property and member.fset is not None)
        )
        for base in added
        for name, member in namespace(base).items()
    )
