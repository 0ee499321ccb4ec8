"""The short list of types that can be checked in the test's own process, with no guard."""

import sys
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any, Final

from .. import _libraries
from .._text import type_name
from .classes import HEAP_TYPE, find, flags, is_native, mro, namespace, package_of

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
# Libraries take decorators and reducers from these.
_HELPERS: Final = (sys.stdlib_module_names - {"unittest", "__main__"}) | {
    "typing_extensions",
    "dill",
}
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
    members = (m for base in mro(cls) if flags(base) & HEAP_TYPE for m in namespace(base).values())
    return not any(_is_foreign(member, cls) for member in members)


def _is_foreign(member: Any, cls: type) -> bool:
    """Say whether this is code that neither Python nor the class's own library brought."""
    if type(member) is staticmethod or type(member) is classmethod:
        member = member.__func__
    if type(member) is FunctionType:
        author = str(member.__globals__.get("__name__")).partition(".")[0]
    elif callable(member) and not isinstance(member, type):
        author = package_of(type(member))
    else:
        return False
    return author != package_of(cls) and author not in _HELPERS


def has_foreign_reducer(classes: Iterable[type], reducers: Mapping[type, Any]) -> bool:
    """Say whether someone has registered a reducer of their own for one of these inert classes."""
    registered = ((reducers[cls], cls) for cls in classes if cls in reducers)
    return any(type(f) is not FunctionType or _is_foreign(f, cls) for f, cls in registered)


def is_inert(cls: type) -> bool:
    """Say whether it is listed, or only adds data and ordinary methods to a listed class."""
    if is_listed(cls):
        return True
    if type(cls) is not type:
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
