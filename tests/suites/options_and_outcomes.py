import unittest

import pytest

from pytest_roundtrip import assert_roundtrip, roundtrip_report


class Drops:
    def __init__(self):
        self.kept, self.lost = 1, 2

    def __getstate__(self):
        return {"kept": 1}


@pytest.mark.roundtrip(serializers="pickle5,dill", ignore="lost")
def test_passes(roundtrip):
    assert roundtrip(Drops()).kept == 1
    assert len(roundtrip_report(Drops())._serializers) == 1
    roundtrip.unsupported(n for n in "a")


def test_fails(roundtrip):
    roundtrip(Drops())


@pytest.mark.roundtrip(serializers="dill")
def test_checks_nothing(): ...


@pytest.mark.roundtrip(serializers="dill")
def test_names_protocols_in_a_call(roundtrip):
    roundtrip([], protocols=5)


@pytest.mark.roundtrip(protocols=2)
def test_marker_has_nothing_in_common(roundtrip): ...


def test_call_has_nothing_in_common(roundtrip):
    roundtrip([], protocols=2)


@pytest.mark.roundtrip(protocols=9)
def test_bad_marker(): ...


@pytest.mark.roundtrip("dill")
def test_positional_marker(): ...


@pytest.mark.roundtrip(ignore="lost")
class TestUnit(unittest.TestCase):
    def test_once(self):
        assert assert_roundtrip(Drops(), protocols=5).kept == 1

    def test_needs_no_check(self): ...


assert roundtrip_report([])._serializers == ("pickle0", "pickle5", "dill", "cloudpickle")
