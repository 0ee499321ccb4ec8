"""Objects that depend on the process that they are in."""

import os

from . import Box, Drops

REGISTRY = {}


def fail():
    raise ValueError("no")


class Key:
    def __init__(self, name):
        self.name, self._hash = name, hash(name)

    def __hash__(self):
        return self._hash

    def __eq__(self, other):
        return self.name == other.name


class FreshHash(Key):
    def __init__(self, name):
        super().__init__(name)
        self._scratch = object()

    def __reduce__(self):
        return _rebuild, (self.name,)


def _rebuild(name):
    key = FreshHash(name)
    del key._scratch
    return key


class Registers(Box):
    def __setstate__(self, state):
        vars(self).update(state)
        REGISTRY[self.name] = 1


class Resolves(Key):
    def __init__(self, name):
        self.name, self._found = name, REGISTRY.get(name)

    def __reduce__(self):
        return Resolves, (self.name,)


class Unprintable(Drops):
    def __repr__(self):
        return str(self.lost)


class Adapted(Drops):
    pass


class CrashesAtHome(Box):
    def __setstate__(self, state):
        if REGISTRY:
            os.abort()


class Account(Key):
    def __getstate__(self):
        return dict.fromkeys(vars(self)) | {"name": self.name}

    def __eq__(self, other):
        return vars(self) == vars(other)
