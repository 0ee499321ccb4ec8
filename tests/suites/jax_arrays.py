import pickle

import jax.numpy as jnp
import pytest

from pytest_roundtrip import RoundtripError, Serializer


def test_a_computed_array_passes(roundtrip):
    product = jnp.ones((600, 600)) @ jnp.ones((600, 600))
    roundtrip({"weights": product}, serializers="pickle5,deepcopy", timeout=30)


def test_other_values_fail(roundtrip):
    adds_one = Serializer("adds_one", pickle.dumps, lambda data: pickle.loads(data) + 1)
    with pytest.raises(RoundtripError, match="5 of 5 elements differ"):
        roundtrip(jnp.arange(5.0), serializers=[adds_one], timeout=30)
