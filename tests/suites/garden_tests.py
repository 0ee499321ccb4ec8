import gc
import random
import unittest
import weakref
from unittest import mock

import garden
import pytest

KEPT = []


@pytest.fixture
def rose():
    return garden.Rose()


def test_from_a_fixture_and_a_container(rose):
    beds = {"north": [garden.Bed(garden.Tulip())]}
    KEPT[:] = weakref.ref(beds["north"][0]), random.getstate()


def test_nothing_was_kept_or_drawn():
    gc.collect()
    assert not KEPT or (KEPT[0](), KEPT[1]) == (None, random.getstate())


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
