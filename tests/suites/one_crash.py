import ctypes


class Segfaults:
    def __reduce__(self):
        ctypes.string_at(0)


def test_crashes(roundtrip):
    roundtrip({"a": Segfaults()})


def test_goes_on(roundtrip):
    roundtrip([])
