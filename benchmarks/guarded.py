"""The same protection two ways: one guarded check, or eight tests under pytest-forked."""

import os
import pickle
import sys
import time

import cloudpickle
import dill
import pytest
from torch import nn

from pytest_roundtrip import assert_roundtrip

OBJECTS = 20
CODECS = [
    *((lambda obj, p=protocol: pickle.dumps(obj, p), pickle.loads) for protocol in range(6)),
    (dill.dumps, dill.loads),
    (cloudpickle.dumps, pickle.loads),
]


class Hooked(nn.Linear):
    def __getstate__(self):
        return dict(vars(self))


@pytest.mark.parametrize("number", range(OBJECTS))
def test_guarded(roundtrip, number):
    roundtrip(Hooked(8, 8))


@pytest.mark.forked
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("number", range(OBJECTS))
def test_forked(number, codec):
    dumps, loads = codec
    assert type(loads(dumps(Hooked(8, 8)))) is Hooked


class Clock:
    """A plugin, since a fixture would run in each of pytest-forked's children."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session):
        assert_roundtrip(nn.Linear(8, 8))  # warms up both ways
        start = time.perf_counter()
        result = yield
        print(f"\nseconds per object: {(time.perf_counter() - start) / OBJECTS}")
        return result


if __name__ == "__main__":
    sys.exit(
        pytest.main(
            [__file__, "-q", "-c", os.devnull, "-p", "no:cacheprovider", "-k", sys.argv[1]],
            [Clock()],
        )
    )
