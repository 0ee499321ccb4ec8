"""numpy's global random state."""

from typing import Any

import numpy.random
from xxhash import xxh3_64_intdigest

from .._system.real import pickle


def get_state() -> Any:
    return numpy.random.get_state(legacy=False)


def set_state(state: Any) -> None:
    numpy.random.set_state(state)


def sample() -> object:
    return numpy.zeros(1)


def seed() -> None:
    numpy.random.seed(0)


def seed_anew() -> None:
    numpy.random.seed()


def random_digests() -> dict[str, int]:
    return {"numpy": xxh3_64_intdigest(pickle.dumps(get_state()))}


def prepare_child() -> None:
    """numpy needs nothing after a fork."""


def audit_saves() -> None:
    """numpy opens its files through Python, which raises the audit event."""


def only_random(state: Any) -> Any:
    return state
