import copy
import math
import random
import struct
from collections import deque

import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from support import EIGHT, check, planted
from support.properties import seeded

from pytest_roundtrip import strategies
from pytest_roundtrip.strategies import objects
from pytest_roundtrip.strategies._objects import Plain, Slotted

MUTABLE = (list, dict, Plain, Slotted)


def slots(node):
    """Each place in a node, as its step in a path, its value and a function that replaces it."""
    if isinstance(node, list | dict):
        keys = range(len(node)) if isinstance(node, list) else node
        return [(f"[{k!r}]", node[k], lambda v, k=k: node.__setitem__(k, v)) for k in keys]
    names = [name for name in "abc" if hasattr(node, name)]
    return [(f".{n}", getattr(node, n), lambda v, n=n: setattr(node, n, v)) for n in names]


def walk(root):
    seen, pending = {}, deque([root])
    while pending:
        node = pending.popleft()
        if isinstance(node, tuple):
            pending += node
        elif isinstance(node, MUTABLE) and id(node) not in seen:
            seen[id(node)] = node
            pending += (value for _, value, _ in slots(node))
    return list(seen.values())


def flip_a_bit(value):
    if type(value) is float and not math.isnan(value):
        return struct.unpack(
            "d", struct.pack("q", struct.unpack("q", struct.pack("d", value))[0] ^ 1)
        )[0]
    if type(value) in (int, bool):
        return type(value)(value ^ 1)
    return {str: lambda: value + "a", bytes: lambda: value + b"a"}.get(type(value), lambda: ...)()


def change_the_type(value):
    converters = {bool: int, int: str, set: frozenset, frozenset: set, bytes: bytearray}
    return converters.get(type(value), lambda other: range(0))(value)


@seeded(200)
@given(objects())
def test_whatever_is_drawn_passes(obj):
    report = check(obj, EIGHT, strict=True, crash_guard="never")
    assert report.ok, str(report)


@seeded(400)
@given(objects(), st.sampled_from(["bit", "type", "attribute", "alias"]), st.data())
def test_one_planted_change_is_found_at_its_place(obj, change, data):
    damaged = []

    def damage(root):
        nodes = walk(root)
        node = nodes[data.draw(st.integers(0, len(nodes) - 1))]
        if change == "attribute" or not slots(node):
            if isinstance(node, Slotted) and hasattr(node, "a"):
                del node.a
                damaged.append((root, node, ".a"))
            elif isinstance(node, list):
                node.append(1)
                damaged.append((root, node, ""))
            elif isinstance(node, dict):
                node["new"] = 1
                damaged.append((root, node, "['new']"))
            else:
                name = "a" if isinstance(node, Slotted) else "new"
                setattr(node, name, 1)
                damaged.append((root, node, f".{name}"))
            return
        step, value, replace = slots(node)[data.draw(st.integers(0, len(slots(node)) - 1))]
        if change == "alias" and isinstance(value, MUTABLE):
            replace(copy.copy(value))
            if any(other is value for other in walk(root)):  # it was shared
                damaged.append((root, None, step))
                return
        replace(flip_a_bit(value) if change == "bit" else change_the_type(value))
        damaged.append((root, node, step))

    # The damage tells the test where it was done, which a child couldn't.
    findings = planted(obj, damage, crash_guard="never").findings
    root, node, step = damaged[0]
    if node is None:
        assert any("sharing" in finding.message for finding in findings)
    else:
        owners = [f.path.removesuffix(step) for f in findings if f.path.endswith(step)]
        assert any(eval(path, {"obj": root}) is node for path in owners), findings


def test_it_draws_sharing_cycles_and_slots_and_shrinks_to_something_tiny():
    def smallest(condition, **arguments):
        return find(
            objects(**arguments),
            condition,
            settings=settings(database=None, max_examples=2000),
            random=random.Random(0),
        )

    cycle = smallest(lambda obj: isinstance(obj, list) and any(item is obj for item in obj))
    assert len(cycle) == 1
    assert repr(smallest(lambda obj: isinstance(obj, Slotted))) == "Slotted()"
    assert repr(smallest(lambda obj: isinstance(obj, Plain))) == "Plain()"
    assert smallest(
        lambda obj: obj and isinstance(obj, list), leaves=st.just(7), cycles=False, max_nodes=1
    ) == [7]


def test_bad_arguments_and_names_are_refused():
    with pytest.raises(InvalidArgument, match="max_nodes="):
        objects(max_nodes=0)
    assert not hasattr(strategies, "nothing")
    assert [name for name in dir(strategies) if name[0].isalpha()] == strategies.__all__
