import gc
import random
import unittest
import weakref
from unittest import mock

import garden
import pytest


@pytest.fixture
def rose():
    return garden.Rose()


@pytest.fixture
def kept():
    """Checks, after the scan, that it has kept no object and drawn no random number."""
    yield (kept := [])
    gc.collect()
    assert (kept[0](), kept[1]) == (None, random.getstate())


def test_from_a_fixture_and_a_container(rose, kept):
    beds = {"north": [garden.Bed(garden.Tulip())]}
    kept += weakref.ref(beds["north"][0]), random.getstate()


@pytest.mark.parametrize("size", range(20))
def test_many_alike(size):
    bed = garden.Bed()
    bed._soil = size


def test_skips():
    hose = garden.Hose()
    pytest.skip(str(hose))


def test_own_code():
    class Weed(garden.Watered):
        pass

    bed = garden.Bed(mock.Mock())
    bed.weed = weed = Weed()
    assert weed


class Harvest(unittest.TestCase):
    def setUp(self):
        self.bed = garden.Bed()

    def tearDown(self):
        del self.bed

    def test_fitted(self):
        self.bed.harvest = [1]
