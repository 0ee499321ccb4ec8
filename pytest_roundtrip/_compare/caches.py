"""The rules for caches, and for attributes that a hook leaves out on purpose."""

from .._snapshot.model import Cell, Recording
from . import live
from .cells import ABSENT
from .differences import EQUAL, Rules


class CacheRules:
    def __init__(self, original: Recording, rules: Rules) -> None:
        self.original, self.rules = original, rules
        self.dropped: dict[int, frozenset[str]] = {}  # by a class's id

    def topic(self, node: int, name: str, before: Cell, after: Cell) -> str | None:
        """Return the topic that excuses a difference in this attribute, or None."""
        obj = self.original.objects[node]
        private, cached = is_private(name), name in self.original.forms[node].cached
        if before is ABSENT and (cached or (private and after is not None)):
            return EQUAL  # a cache was filled
        if private and before is None and not _is_empty(after):
            return EQUAL if self.rules.same_object else "filled"
        if (cached and after is ABSENT) or (private and before is ABSENT):
            return "cache"
        if self.rules.same_object or not _is_empty(after):
            return None
        if private:
            return "dropped" if name in self._dropped_on_purpose(type(obj)) else None
        return "dropped" if after is None and self._was_none_before_use(obj, name) else None

    def _dropped_on_purpose(self, cls: type) -> frozenset[str]:
        if id(cls) not in self.dropped:
            self.dropped[id(cls)] = live.dropped_on_purpose(cls)
        return self.dropped[id(cls)]

    def _was_none_before_use(self, obj: object, name: str) -> bool:
        earlier = self.rules.before_use
        node = earlier.nodes_by_id.get(id(obj)) if earlier else None
        return bool(earlier and node and earlier.parts(node[0]).get(name, ABSENT) is None)


def is_private(name: str) -> bool:
    return name[:1] == "_" and name[-2:] != "__"


def _is_empty(cell: Cell) -> bool:
    return cell is None or cell is ABSENT
