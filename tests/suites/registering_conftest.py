import pickle

import pytest

from pytest_roundtrip import register_adapter, register_serializer


class Handle:
    def __getstate__(self):
        return {"name": self.name}


def loads(data):
    return pickle.loads(data)


register_adapter(Handle, lambda handle: {"name": handle.name})
register_serializer("mine", pickle.dumps, loads)


@pytest.fixture
def handle():
    made = Handle()
    made.name, made.port = "a", 1
    return made
