"""Which differences in an attribute may be a cache's, and what in the code shows that one isn't."""

from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType
from typing import Any, Final

from .._snapshot import code, hooks, traits
from .._snapshot.classes import find, until_patched
from .._snapshot.model import NO_OBJECT, Form, Recording
from .cells import ABSENT
from .differences import EQUAL, Attribute, Difference

_CONSTRUCTORS: Final = hooks.HOOKS | {"__new__", "__init__", "__post_init__", "__attrs_post_init__"}


class CacheRules:
    def __init__(self, before_use: Recording | None, same_object: bool) -> None:
        self.before_use, self.same_object = before_use, same_object
        self._dropped_on_purpose = cache(lambda key: _dropped_on_purpose(self._classes[key]))
        self._classes: dict[int, type] = {}  # by id, since a metaclass can make one unhashable

    def topic(self, attribute: Attribute, form: Form) -> str | None:
        """Return the topic that excuses a difference in this attribute, or None."""
        cls, name = type(attribute.mine), attribute.name
        before, after = attribute.before, attribute.after
        private, computed = is_private(name), name in form.cached or traits.is_computed(cls, name)
        if before is ABSENT and (computed or (private and after is not None)):
            return EQUAL  # a cache was filled
        if private and before is None and not _is_empty(after):
            return EQUAL if self.same_object else "filled"
        if (computed and after is ABSENT) or (private and before is ABSENT):
            return "cache"
        if self.same_object or not _is_empty(after):
            return None
        if private:
            self._classes[id(cls)] = cls
            return "dropped" if name in self._dropped_on_purpose(id(cls)) else None
        return "dropped" if after is None and self.was_none_before_use(attribute) else None

    def was_none_before_use(self, attribute: Attribute) -> bool:
        earlier = self.before_use
        node = earlier.nodes_by_id.get(id(attribute.mine)) if earlier else None
        return bool(earlier and node and earlier.parts(node[0]).get(attribute.name, ABSENT) is None)


def is_private(name: str) -> bool:
    return name[:1] == "_" and name[-2:] != "__"


def _is_empty(value: object) -> bool:
    return value is None or value is ABSENT


def _dropped_on_purpose(cls: type) -> frozenset[str]:
    """Return what the class's hooks name, except what its `__hash__` can't do without."""
    method = find(cls, "__hash__")[1]
    hashed = method.__code__.co_names if type(method) is FunctionType else ()
    return hooks.named_by_hooks(cls).difference(hashed)


def holds_the_hash(attribute: Attribute) -> bool:
    """Say whether it holds, on either side, what `__hash__` returns there, or is empty on both."""
    if _is_empty(attribute.before) and _is_empty(attribute.after):
        return True
    sides = (attribute.mine, attribute.before), (attribute.theirs, attribute.after)
    return any(obj is not NO_OBJECT and hooks.is_hash_of(obj, value) for obj, value in sides)


def own_attribute(difference: Difference) -> Attribute | None:
    """Return the last attribute on the way that is an object's own, and not an adapter's label."""
    attribute = difference.attribute
    while attribute and type(attribute.name) is not str:
        attribute = attribute.above
    return attribute


def why_no_cache(difference: Difference) -> str | None:
    """Say so if only construction assigns the attribute, and another method reads it."""
    if (attribute := own_attribute(difference)) is None or attribute.before is ABSENT:
        return None
    cls, name, after = type(attribute.mine), attribute.name, attribute.after
    if after is ABSENT and find(cls, name)[0] and not traits.is_slot(cls, name):
        after = find(cls, name)[1]
    if difference.is_emptied or is_an_empty_container(after):
        return None
    if after is None and is_named_by_a_hook(cls, name):
        return None
    building, others = _construction_and_other_methods(cls)
    if any(code.may_assign(each, name) for _, each in others):
        return None
    # If construction only ever gives it None, something outside the class has assigned it.
    givers = (each for _, each in building if code.may_assign(each, name))
    if after is not ABSENT:
        givers = (each for each in givers if _gives_a_value(each, name))
    if not any(givers):
        return None
    reader = next(_readers(attribute), None)
    return reader and f"it is no cache, since only construction assigns it and {reader} reads it"


def is_named_by_a_hook(cls: type, name: str) -> bool:
    is_assigned = any(code.assigns(each, name) for each in code.codes_named(cls, hooks.HOOKS))
    return is_assigned or name in hooks.named_by_hooks(cls)


def is_an_empty_container(value: Any) -> bool:
    base = next((b for b in traits.MUTABLE_CONTAINERS if issubclass(type(value), b)), None)
    return base is not None and not base.__len__(value)


def _gives_a_value(method: CodeType, name: str) -> bool:
    return name in code.uses(method).given_a_value | code.uses(method).spelt_out


_Methods = list[tuple[str, CodeType]]


@until_patched
def _construction_and_other_methods(cls: type) -> tuple[_Methods, _Methods]:
    """Split its code. A private method that only construction calls is part of that."""
    methods = list(code.methods(cls))
    callers: dict[str, set[str]] = {name: set() for name, _ in methods if is_private(name)}
    for caller, each in methods:
        for name in callers.keys() & {*each.co_names, *code.strings(each.co_consts)}:
            callers[name].add(caller)
    building = set(_CONSTRUCTORS)
    while helpers := {n for n, by in callers.items() if by and by <= building} - building:
        building |= helpers
    return (
        [method for method in methods if method[0] in building],
        [method for method in methods if method[0] not in building],
    )


def _readers(attribute: Attribute) -> Iterator[str]:
    """Yield the methods that read it: its holder's, and those further out that lead to it."""
    path: set[str] = set()
    for each in reversed(attribute.way()):
        path.add(getattr(each.name, "name", each.name))
        if type(each.name) is not str:
            return
        cls = type(each.mine)
        for name, method in _construction_and_other_methods(cls)[1]:
            if path.issubset(method.co_names) and path <= code.uses(method).read:
                yield f"{cls.__name__}.{name}"
