"""Tell a large graph from one that an adapter makes up as it goes."""

import gc
from types import FunctionType, ModuleType


def made_up(root: object, adapted: list[object]) -> int:
    """How many of the `adapted` objects the root doesn't really hold."""
    held, level = {id(root)}, [root]
    while level:
        fresh = {id(obj): obj for obj in gc.get_referents(*level) if id(obj) not in held}
        held.update(fresh)
        level = [
            o for o in fresh.values() if not issubclass(type(o), type | ModuleType | FunctionType)
        ]
    return sum(id(obj) not in held for obj in adapted)
