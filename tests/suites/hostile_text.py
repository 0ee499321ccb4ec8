import pytest

HOSTILE = "a|b\n::error::x <script> \x1b[31m ##[error] `c` \ud800 \u4e2d"


class Refuses:
    def __reduce__(self):
        raise ValueError(HOSTILE)


def caught():
    try:
        raise ValueError
    except ValueError as error:
        return error


@pytest.mark.roundtrip(xfail={"pickle": "a lambda"})
def test_marked(roundtrip):
    roundtrip(lambda: 1)


@pytest.mark.parametrize("key", [HOSTILE], ids=["|<b>"])
def test_fails(roundtrip, key):
    roundtrip({key: Refuses()})


def test_notes(roundtrip):
    roundtrip({HOSTILE: caught()})
