"""Show a recorded value in a message, without calling any `repr` of the user's."""

from typing import Final

from .._text import clip, plural, short_name
from .elements import Elements
from .model import Cell, NodeKind, Snapshot, is_node
from .parts import Label, Text

_WIDTH: Final = 80
_ITEMS_SHOWN: Final = 6
_VALUE_LABELS: Final = ("name", "value")


def show(snapshot: Snapshot, cell: Cell, depth: int = 2) -> str:
    return clip(_node(snapshot, cell[0], depth) if is_node(cell) else atom(cell), _WIDTH)


def atom(value: Cell) -> str:
    if isinstance(value, Text):
        return str(value)
    if isinstance(value, Elements):
        return f"<{value.dtype} values>"
    if isinstance(value, str | bytes) and len(value) > 4 * _WIDTH:
        return f"{value[:_WIDTH]!r}...{value[-_WIDTH:]!r}"
    if isinstance(value, int) and value.bit_length() > 1000:
        return f"<int of {value.bit_length():,} bits>"
    return repr(value)


def type_of(snapshot: Snapshot, cell: Cell) -> str:
    return (
        snapshot.forms[cell[0]].type_name
        if is_node(cell)
        else "Text"
        if isinstance(cell, Text)
        else type(cell).__name__
    )


def _node(snapshot: Snapshot, node: int, depth: int) -> str:
    form, children = snapshot.forms[node], snapshot.children(node)
    name = short_name(form.type_name)
    if form.kind is NodeKind.REFERENCE:
        return str(children[0])
    if form.kind is NodeKind.MAPPING:
        return f"<{name} of {plural(len(children) // 2, 'item')}>"
    if form.kind in (NodeKind.SEQUENCE, NodeKind.SET):
        if not depth or len(children) > _ITEMS_SHOWN:
            return f"<{name} of {plural(len(children), 'item')}>"
        items = ", ".join(show(snapshot, child, depth - 1) for child in children)
        if name == "tuple":
            return f"({items}{',' * (len(children) == 1)})"
        return f"[{items}]" if name == "list" else f"{{{items}}}"
    for label, child in snapshot.parts(node).items():
        if isinstance(label, Label) and label.name in _VALUE_LABELS and _is_plain(child):
            return f"<{name} {atom(child)}>"
    return f"<{name}>"


def _is_plain(cell: Cell) -> bool:
    return not is_node(cell) and not isinstance(cell, Elements)


def first_difference(before: str | bytes, after: str | bytes) -> str:
    """Show two long strings around the place where they part."""
    pairs = enumerate(zip(before, after, strict=False))
    at = next((i for i, (a, b) in pairs if a != b), min(len(before), len(after)))
    window = slice(max(at - 20, 0), at + 40)
    return f"differs at index {at:,}: {before[window]!r} became {after[window]!r}"
