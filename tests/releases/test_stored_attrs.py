"""CI records this on attrs 22.1.0, and checks it on the release that broke it and the next."""

from importlib.metadata import version

import pytest

from pytest_roundtrip import RoundtripError

attrs = pytest.importorskip("attrs")


@attrs.define
class Point:
    x: int
    y: int


def test_a_slotted_class(roundtrip, stored_by_a_release):
    if version("attrs") != "22.2.0":
        roundtrip.stored(Point(1, 2), "point")
        return
    with pytest.raises(RoundtripError, match=r"obj\.x: the old copy lacks"):
        roundtrip.stored(Point(1, 2), "point")
