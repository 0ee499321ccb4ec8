import ctypes
import os


class Healthy:
    def __init__(self, path):
        self.path, self.fd = path, 5

    def __getstate__(self):
        return vars(self)


class Loses(Healthy):
    def __getstate__(self):
        return {"fd": self.fd}


class Crashes(Healthy):
    def __setstate__(self, state):
        ctypes.string_at(0)


class Raises(Healthy):
    def __getstate__(self):
        return [(n for n in ())]


class AsksTheSystem(Healthy):
    def __setstate__(self, state):
        vars(self).update(state, path=os.getcwd())
