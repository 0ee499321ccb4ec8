"""How far apart the results of `use` are on copies from one dump, which no serializer causes."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Final

from .._compare.differences import Differences
from .._snapshot.elements import FEW_UNITS
from .._use.runner import Used

_MOST_COMPARISONS: Final = 16  # a single sum often comes out the same several times in a row


class Spread:
    """Uses more copies only as long as a question needs them."""

    def __init__(
        self, use_another: Callable[[], Used | None], compare: Callable[[Used, Used], Differences]
    ) -> None:
        self._use_another, self._compare = use_another, compare
        self._found: list[float] = []  # for each comparison, in units in the last place

    def explains(self, units: float) -> bool:
        """Say whether copies differ by rounding, and by about as much as this."""
        while units < math.inf and units > self._allowed:
            if len(self._found) == _MOST_COMPARISONS or math.inf in self._found:
                return False
            self._compare_another()
        return units < math.inf

    def is_seen(self) -> bool:
        if not self._found:
            self._compare_another()
        return any(self._found)

    @property
    def _allowed(self) -> float:
        rounded = (units for units in self._found if 0 < units < math.inf)
        return max((FEW_UNITS * max(units, 1) for units in rounded), default=0)

    @cached_property
    def _first(self) -> Used | None:
        return self._use_another()

    def _compare_another(self) -> None:
        first, other = self._first, self._use_another()
        if first and other and first.result and other.result:
            self._found.append(self._compare(first, other).most_units)
        else:
            self._found.append(0)
