"""The values of an array or a tensor."""

import math
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Final, NamedTuple

from xxhash import xxh3_128_digest

# Up to this many bytes are kept whole; more are kept as a digest and read again if needed.
KEPT_BYTES: Final = 16384
FEW_UNITS: Final = 4


class Tolerance(NamedTuple):
    rtol: float = 0.0
    atol: float = 0.0


EXACT: Final = Tolerance()


class Rounding(NamedTuple):
    """A difference that is small enough to come from rounding."""

    tolerance: Tolerance  # that accepts it
    units: float  # in the last place of the largest value

    @property
    def is_proven(self) -> bool:
        return self.units <= FEW_UNITS


class Unequal(NamedTuple):
    elements: int
    first: tuple[int, ...]
    before: object
    after: object
    rounding: Rounding | None = None


def rounding(before: Any, after: Any, epsilon: float) -> Rounding | None:
    """Judge two arrays, of any library, of the elements that aren't NaN on both sides."""
    if not len(before):
        return None
    size, error = abs(before), abs(after - before)
    found = rounding_of_number(float(size.max()), float(error.max()), epsilon)
    if found is None:
        return None
    rtol = found.tolerance.rtol
    atol = power_of_ten_above(float((error - rtol * size).max()))
    return found._replace(tolerance=Tolerance(rtol, atol))


def rounding_of_number(size: float, error: float, epsilon: float) -> Rounding | None:
    if not 0 < error <= size * math.sqrt(epsilon) < math.inf:
        return None
    return Rounding(Tolerance(power_of_ten_above(error / size)), error / size / epsilon)


def power_of_ten_above(value: float) -> float:
    return float(f"1e{math.ceil(math.log10(value * 1.01))}") if value > 0 else 0.0


class Elements:
    """Values as bytes in row-major order. A library's subclass compares them one by one."""

    __slots__ = (
        *("device", "digest", "dtype", "kept", "memory"),
        *("read", "shape", "size", "stored", "upstream"),
    )

    is_tensor: ClassVar[bool] = False

    def __init__(
        self,
        dtype: Any,
        shape: tuple[int, ...],
        stored: tuple[int, ...],
        read: Callable[[], Any],
        memory: Hashable = None,
        device: str | None = None,
    ) -> None:
        """`stored` is the shape of what `read` returns: 1 along each expanded dimension.

        `memory` names the allocation, which `read` must keep alive.
        """
        self.dtype, self.shape, self.stored = dtype, shape, stored
        self.memory, self.device = memory, device
        self.read: Callable[[], Any] | None = read
        # Gives the memory of the tensors that a backward pass from this one would reach.
        self.upstream: Callable[[], set[Hashable]] | None = None
        contents = read()
        self.size = len(contents)
        small = self.size <= KEPT_BYTES
        self.kept = bytes(contents) if small else None
        self.digest = None if small else xxh3_128_digest(contents)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Elements)
            and self.digest == other.digest
            and (self.digest is not None or self.kept == other.kept)
            and self.stored == other.stored
        )

    def __hash__(self) -> int:
        return hash(self.digest or self.kept)

    def detach(self, keep_contents: bool) -> None:
        """Let go of the live array, so that this can go to another process."""
        if keep_contents and (contents := self.contents()) is not None:
            self.kept = bytes(contents)
        self.read = self.memory = self.upstream = None

    def checksum(self) -> str:
        """Of the values alone, the same in every process and release."""
        return (self.digest or xxh3_128_digest(self.kept or b"")).hex()

    def contents(self) -> Any:
        """The bytes, or None if they are gone or have changed since."""
        if self.kept is not None or self.read is None:
            return self.kept
        contents = self.read()
        return contents if xxh3_128_digest(contents) == self.digest else None

    def difference(
        self, other: "Elements", tolerance: Tolerance
    ) -> tuple[str, Rounding | None] | None:
        """Return a message, and whether it may be rounding; or None if they are equal."""
        if self.dtype != other.dtype or self.shape != other.shape:
            return None  # each is a difference of its own
        mine, theirs = self.contents(), other.contents()
        aligned = len(self.stored) == len(other.stored) and all(
            a == b or 1 in (a, b) for a, b in zip(self.stored, other.stored, strict=True)
        )
        if mine is None or theirs is None or not aligned:
            return "the contents differ", None
        if not (len(mine) and len(theirs)):
            return None  # one is on a device without data, which is a difference of its own
        unequal = self.compare(mine, other, theirs, tolerance)
        if unequal is None:
            return None
        message = f"{unequal.before!r} became {unequal.after!r}"
        if self.shape:
            total = math.prod(self.shape)
            count = unequal.elements * total // math.prod(map(max, self.stored, other.stored))
            where = f"first at index {list(unequal.first)}"
            message = f"{count:,} of {total:,} elements differ, {where}: {message}"
        return message, unequal.rounding

    def numbers(self) -> list[Any]:
        """The values as a flat list of Python's own numbers or text."""
        raise NotImplementedError

    def compare(
        self, mine: Any, other: "Elements", theirs: Any, tolerance: Tolerance
    ) -> Unequal | None:
        """Compare two buffers bit for bit, except that NaN equals NaN."""
        raise NotImplementedError


def stored_view(
    shape: tuple[int, ...], strides: tuple[int, ...], unit: int = 1
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and strides that cover a view's memory without repeating much of it."""
    shape = tuple(min(n, 1) if step == 0 else n for n, step in zip(shape, strides, strict=True))
    if math.prod(shape) > 1 << 24 and min(strides) >= 0:
        span = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) // unit
        if math.prod(shape) > 8 * span:  # sliding windows
            return (span,), (unit,)
    return shape, strides
