"""When it matters that two places hold one object."""

import pytest
from support import Box, planted


class Cell(Box):
    def __hash__(self):
        return 1

    def __setattr__(self, name, value):
        vars(self)[name] = value


class FrozenCell(Cell):
    def __setattr__(self, name, value):
        if not name.startswith("_"):
            raise AttributeError(name)


class SlottedCell:
    __slots__ = ("_value",)

    def __hash__(self):
        return 1

    def put(self, value):
        self._value = value


@pytest.mark.parametrize(
    ("make", "matters"),
    [(lambda: Cell(a=1), True), (lambda: FrozenCell(a=1, _b=1), False), (SlottedCell, True)],
)
def test_sharing_matters_unless_assigning_is_refused(make, matters):
    cell = make()
    split = planted([cell, cell], lambda _: [make(), make()])
    joined = planted([make(), make()], lambda copy: [copy[0], copy[0]])
    assert (split.ok, joined.ok) == (not matters, not matters)
