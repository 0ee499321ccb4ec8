"""The state of standard types whose attributes alone would mislead."""

import functools
import gc
import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time
from types import MethodType
from typing import Any, Final

from . import stdlib_concurrency, stdlib_streams
from .classes import attribute_reader, attributes, find, is_installed, is_stdlib, mro
from .definitions import code_parts
from .parts import GLOBAL_GENERATOR, ITEMS, Adapter, Label, Members, Pairs, Parts, Text, fact

VALUE: Final = fact("value")


def _tuple(obj: tuple[object, ...]) -> Parts:
    items = tuple(tuple.__iter__(obj))
    fields = find(type(obj), "_fields")[1]
    if type(fields) is tuple and len(fields) == len(items):
        return dict(zip(map(Label, fields), items, strict=True))
    return {ITEMS: items}


def _ordered_dict(obj: OrderedDict[object, object]) -> Parts:
    return {ITEMS: Pairs(OrderedDict.keys(obj), OrderedDict.values(obj))}


def _dict(obj: dict[object, object]) -> Parts:
    return {ITEMS: Pairs(dict.keys(obj), dict.values(obj))}


def _fields(base: type, *names: str) -> Callable[[Any], Parts]:
    def read(obj: object) -> Parts:
        # A native module that is imported a second time has classes of its own.
        own = next(b for b in reversed(mro(type(obj))) if b.__name__ == base.__name__)
        return {Label(name): vars(own)[name].__get__(obj) for name in names}

    return read


def _exception(error: BaseException) -> Parts:
    parts = _fields(BaseException, "args")(error)
    for name in ("__traceback__", "__cause__", "__context__"):
        linked = vars(BaseException)[name].__get__(error)
        parts[Label(name, "metadata")] = None if linked is None else Text(type(linked).__name__)
    return parts


def _missing_name(base: type) -> Callable[[Any], Parts]:
    """The interpreter adds it for the hint in a traceback, so it goes as the traceback does."""
    return lambda error: {Label("name", "metadata"): vars(base)["name"].__get__(error)}


def _with(*readers: Callable[[Any], Parts]) -> Callable[[Any], Parts]:
    return lambda obj: {name: part for read in readers for name, part in read(obj).items()}


def _scalar(base: Any) -> Callable[[Any], Parts]:
    return lambda obj: {VALUE: base.__getnewargs__(obj)[0]}


_DATE: Final = _fields(date, "year", "month", "day")
_CLOCK: Final = ("hour", "minute", "second", "microsecond", "tzinfo", "fold")
_POSITION: Final = ("filename", "lineno", "offset", "text", "end_lineno", "end_offset")

# What a built-in base holds. It is compared besides a subclass's attributes or adapter.
CONTENTS: Final[dict[str, Callable[[Any], Parts]]] = {
    **{base.__name__: _scalar(base) for base in (int, float, str, bytes)},
    "complex": _fields(complex, "real", "imag"),
    "bytearray": lambda obj: {VALUE: bytes(memoryview(obj))},
    "tuple": _tuple,
    "list": lambda obj: {ITEMS: list.copy(obj)},
    "set": lambda obj: {ITEMS: Members(set.__iter__(obj))},
    "frozenset": lambda obj: {ITEMS: Members(frozenset.__iter__(obj))},
    "dict": _dict,
    "collections.OrderedDict": _ordered_dict,
    "collections.defaultdict": _with(_dict, _fields(defaultdict, "default_factory")),
    "collections.deque": _with(
        lambda obj: {ITEMS: list(deque.__iter__(obj))}, _fields(deque, "maxlen")
    ),
    # Field by field, since their pickled bytes would make no sense in a message.
    "datetime.date": _DATE,
    "datetime.time": _fields(time, *_CLOCK),
    "datetime.datetime": _with(_DATE, _fields(datetime, *_CLOCK)),
    "functools.partial": _fields(functools.partial, "func", "args", "keywords"),
    "BaseException": _exception,
    "OSError": _with(_exception, _fields(OSError, "errno", "strerror", "filename", "filename2")),
    "ImportError": _with(_exception, _fields(ImportError, "name", "path")),
    "SyntaxError": _with(_exception, _fields(SyntaxError, "msg", *_POSITION)),
    **{
        base.__name__: _with(
            _exception, _fields(base, "encoding", "object", "start", "end", "reason")
        )
        for base in (UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError)
    },
    **{
        base.__name__: _with(_exception, _missing_name(base))
        for base in (AttributeError, NameError)
    },
    "StopIteration": _with(_exception, _fields(StopIteration, "value")),
    "SystemExit": _with(_exception, _fields(SystemExit, "code")),
}


def _standard_base(obj: object) -> Any:
    """Return the base whose methods are Python's own, and not a subclass's."""
    return next(filter(is_stdlib, mro(type(obj))))


def _path(path: Any) -> Parts:
    # Its slots are caches that fill in as it is used; a subclass's own attributes count.
    own = {name: part for name, part in attributes(path).items() if name[0] != "_"}
    return {VALUE: Text(_standard_base(path).__str__(path))} | own


def _enum(member: Any) -> Parts:
    state = attribute_reader(type(member))(member)
    return {fact("name"): state.get("_name_"), VALUE: state.get("_value_")}


def _builtin(function: Any) -> Parts:
    return {fact("name"): Text(function.__qualname__), Label("__self__"): function.__self__}


def _mapping_proxy(view: Any) -> Parts:
    """Read the mapping behind it, since its own methods would call that mapping's."""
    (mapping,) = gc.get_referents(view)
    if issubclass(type(mapping), dict):
        return _ordered_dict(mapping) if issubclass(type(mapping), OrderedDict) else _dict(mapping)
    return _mapping_proxy(mapping) if type(mapping) is type(view) else {ITEMS: mapping}


def _weak_set(members: Any) -> Parts:
    return {ITEMS: Members(weakref.WeakSet.__iter__(members))}


def _weak_mapping(mapping: Any) -> Parts:
    items = list(_standard_base(mapping).items(mapping))
    return {ITEMS: Pairs((key for key, _ in items), (value for _, value in items))}


def _value(parts: Callable[[Any], Parts], owned: bool = True) -> Adapter:
    return Adapter(parts, mutable=False, owned=owned, complete=True)


def _named(name: Callable[[Any], object]) -> Adapter:
    return _value(lambda obj: {fact("name"): Text(name(obj))}, owned=False)


def _module_name(module: Any) -> Any:
    return vars(module).get("__name__")


def _is_stored_whole(module: Any) -> bool:
    """dill stores all globals of a module that isn't installed, and cloudpickle when told to."""
    cloudpickle = sys.modules.get("cloudpickle")
    if cloudpickle and cloudpickle.list_registry_pickle_by_value():
        return True
    return not (is_installed(module) and sys.modules.get(_module_name(module)) is module)


def _weak_proxy(proxy: Any) -> Parts:
    try:
        return {fact("referent"): getattr(proxy.__repr__, "__self__", None)}
    except ReferenceError:
        return {fact("referent"): None}


_PROXY: Final = _value(_weak_proxy, owned=False)

ADAPTERS: Final[dict[str, Adapter]] = {
    "module": replace(_named(_module_name), hides_state=_is_stored_whole),
    "logging.Logger": _named(lambda logger: logger.name),
    "enum.Enum": _value(_enum, owned=False),
    "code": _value(code_parts, owned=False),
    "method": _value(_fields(MethodType, "__self__", "__func__")),
    "builtin_function_or_method": _value(_builtin),
    "classmethod": _value(_fields(classmethod, "__func__")),
    "staticmethod": _value(_fields(staticmethod, "__func__")),
    "property": _value(_fields(property, "fget", "fset", "fdel")),
    "functools.cached_property": _value(lambda cached: {Label("func"): cached.func}),
    "functools._lru_cache_wrapper": _value(lambda f: {Label("__wrapped__"): f.__wrapped__}, False),
    "mappingproxy": _value(_mapping_proxy),
    "memoryview": _value(lambda view: {VALUE: view.tobytes(), Label("shape"): view.shape}),
    "re.Pattern": _value(
        lambda regex: {Label("pattern"): regex.pattern, Label("flags"): regex.flags}
    ),
    "pathlib.PurePath": _value(_path),
    "pathlib._local.PurePath": _value(_path),
    "weakref.ReferenceType": _value(
        lambda ref: {fact("referent"): weakref.ref.__call__(ref)}, False
    ),
    "_weakrefset.WeakSet": Adapter(_weak_set, owned=False, complete=True),
    "weakref.WeakKeyDictionary": Adapter(_weak_mapping, owned=False, complete=True),
    "weakref.WeakValueDictionary": Adapter(_weak_mapping, owned=False, complete=True),
    **dict.fromkeys(("typing._Final", "typing.TypeVar", "types.GenericAlias"), _named(repr)),
    **dict.fromkeys(("frame", "traceback"), _value(lambda _: {}, owned=False)),
    # The parser has one instance of each for all trees.
    **{
        f"{module}.{name}": _value(attributes, owned=False)
        for module in ("ast", "_ast")
        for name in ("operator", "unaryop", "boolop", "cmpop", "expr_context")
    },
    "random.Random": Adapter(None, complete=True, identity=GLOBAL_GENERATOR),
    **stdlib_streams.ADAPTERS,
    **stdlib_concurrency.ADAPTERS,
    **dict.fromkeys(("weakref.ProxyType", "weakref.CallableProxyType"), _PROXY),
}
# Python 3.10 names these types differently.
ADAPTERS.update(
    weakref=ADAPTERS["weakref.ReferenceType"], weakproxy=_PROXY, weakcallableproxy=_PROXY
)
