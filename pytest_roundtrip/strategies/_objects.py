"""Python object graphs with sharing, cycles and slots."""

from typing import Any, Final

from hypothesis import strategies as st

from ._arguments import at_least


class Plain:
    def __repr__(self) -> str:
        return f"Plain({', '.join(vars(self))})"


class Slotted:
    __slots__ = ("a", "b", "c")

    def __repr__(self) -> str:
        return f"Slotted({', '.join(self.__getstate__()[1])})"

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """Protocols 0 and 1 refuse slots without this."""
        return None, {name: getattr(self, name) for name in self.__slots__ if hasattr(self, name)}


_KEYS: Final = st.integers(-5, 5) | st.text("abc", max_size=2)
_LEAVES: Final = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    # The full alphabet makes Hypothesis build a Unicode table, which fails its speed check.
    st.text("a\n\\'\x00\xe9\u4e2d\U0001f600", max_size=4),
    st.binary(max_size=4),
    st.complex_numbers(),
    st.frozensets(_KEYS, max_size=3),
    st.sets(_KEYS, max_size=3),
)


def objects(
    *, leaves: st.SearchStrategy[Any] | None = None, max_nodes: int = 8, cycles: bool = True
) -> st.SearchStrategy[Any]:
    """Lists, dicts, tuples and instances, with and without slots, that refer to each other."""
    at_least(1, max_nodes=max_nodes)
    return _graphs(_LEAVES if leaves is None else leaves, max_nodes, cycles)


@st.composite
def _graphs(draw: st.DrawFn, leaves: st.SearchStrategy[Any], max_nodes: int, cycles: bool) -> Any:
    kinds = st.sampled_from([list, dict, Plain, Slotted])
    nodes = [kind() for kind in draw(st.lists(kinds, min_size=1, max_size=max_nodes))]

    def attach(node: Any, value: object) -> None:
        value = (value,) if draw(st.integers(0, 4)) == 4 else value
        if isinstance(node, list):
            node.append(value)
        elif isinstance(node, dict):
            node[draw(_KEYS)] = value
        else:
            setattr(node, draw(st.sampled_from(Slotted.__slots__)), value)

    for position, node in enumerate(nodes):
        first = 0 if cycles else position + 1
        links = st.integers(first, len(nodes) - 1) if first < len(nodes) else st.nothing()
        for is_link, value in draw(
            st.lists(
                st.tuples(st.just(False), leaves) | st.tuples(st.just(True), links), max_size=3
            )
        ):
            attach(node, nodes[value] if is_link else value)
        if position:  # so that the root reaches most of them
            attach(nodes[draw(st.integers(0, position - 1))], node)
    return nodes[0]
