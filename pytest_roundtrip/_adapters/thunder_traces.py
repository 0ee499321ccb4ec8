"""Lightning Thunder's traces: by bound symbols, subsymbols, proxies, tags and printed text.

`==` on these objects is wrong or raises, and `str()` omits tags and `requires_grad`.
"""

from typing import Any, Final

from .._snapshot.classes import attributes
from .._snapshot.parts import PRINT_TRACE, Adapter, Label, Parts, Text, fact
from .._snapshot.traits import cached_names

# Filled by printing, keyed by id(), or cached hashes.
_CONTEXTS: Final = ("_import_ctx", "_object_ctx", "_call_ctx", "_hash", "_line_no")


def _without_caches(obj: Any, *others: str) -> Parts:
    cached = cached_names(type(obj))
    return attributes(obj, without=(*_CONTEXTS, *cached, *others))


def _public(parts: Parts, *names: str) -> Parts:
    """Give private attributes the names of the properties that read them."""
    return {Label(name[1:]) if name in names else name: part for name, part in parts.items()}


def _trace(trace: Any) -> Parts:
    return _public(_without_caches(trace), "_bound_symbols", "_tags")


def _bound_symbol(bound: Any) -> Parts:
    return _without_caches(bound) | {Label("_call_ctx"): sorted(bound._call_ctx or ())}


def _symbol(symbol: Any) -> Parts:
    return {
        fact("name"): Text(symbol.name),
        Label("id"): Text(symbol.id),
        Label("is_prim"): symbol.is_prim,
        Label("tags"): symbol.tags,
        Label("executor"): symbol.executor,
    }


def _proxy(proxy: Any) -> Parts:
    # Its history is the interpreter's record of where it came from, with maps keyed by id().
    parts = _without_caches(proxy, "history")
    return _public(parts, "_name", "_shape", "_dtype", "_device", "_requires_grad", "_tags")


def _tag(tag: Any) -> Parts:
    # Tags are tested by identity, so a duplicate is a different tag.
    is_registered = getattr(type(tag), tag._value, None) is tag
    return {fact("name"): Text(tag._value if is_registered else f"{tag._value} (a duplicate)")}


def _named(name: Any) -> Adapter:
    return Adapter(lambda obj: {fact("name"): Text(name(obj))}, mutable=False, owned=False)


ADAPTERS = {
    "thunder.core.trace.TraceCtx": Adapter(
        _trace, probe=PRINT_TRACE._replace(compared="printed text")
    ),
    "thunder.core.symbol.BoundSymbol": Adapter(_bound_symbol),
    "thunder.core.symbol.Symbol": Adapter(_symbol, mutable=False, owned=False),
    "thunder.core.proxies.Proxy": Adapter(_proxy),
    "thunder.core.baseutils.TagBase": Adapter(_tag, mutable=False, owned=False),
    "thunder.core.dtypes.dtype": _named(repr),
    "thunder.core.devices.Device": _named(repr),
    "thunder.extend.Executor": _named(lambda executor: executor.name),
}
