"""Objects that end, hang or harm whichever process serializes them."""

import ctypes
import os
import sys
import time

from . import Box


def segfault():
    ctypes.string_at(0)


def sleep():
    time.sleep(3600)


def spin():
    while True:
        pass


def abort():
    print("about to abort", file=sys.__stderr__, flush=True)
    os.abort()


def exit_at_once():
    os._exit(3)


def exit_politely():
    sys.exit(4)


class OnDump(Box):
    def __getstate__(self):
        self.act()
        return vars(self)


class OnLoad(Box):
    def __setstate__(self, state):
        state["act"]()
        vars(self).update(state)


class ActsWhenDropped(Box):
    """A copy's finalizer calls `act` with `path`, which may be any part."""

    def __setstate__(self, state):
        vars(self).update(state, is_copy=True)

    def __del__(self):
        if self.is_copy:
            self.act(self.path)
