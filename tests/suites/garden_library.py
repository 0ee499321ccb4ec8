"""A library that has never heard of the plugin."""

import ctypes
import random
import threading


class Plant:
    """
    >>> seedling = Seedling()
    """

    def __init__(self):
        self.height = 1


class Seedling(Plant):
    def __setstate__(self, state):
        ctypes.string_at(0)


class Watered:
    def __init__(self):
        self.tap = threading.Lock()


class Rose(Watered):
    pass


class Tulip(Watered):
    pass


class Bed:
    def __init__(self, *plants):
        self.plants, self.harvest = list(plants), None

    def __getstate__(self):
        random.random()
        return vars(self) | {"harvest": None, "_soil": None}


class Hose:
    def __reduce__(self):
        raise TypeError("a Hose can't be pickled")


class Shed:
    pass
