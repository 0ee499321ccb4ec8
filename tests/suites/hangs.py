import pathlib
import sys
import time


class Hangs:
    def __getstate__(self):
        return 1

    def __setstate__(self, state):
        if "--roundtrip-new-process" in sys.argv:
            return  # hang only in the other interpreter
        pathlib.Path("hanging").touch()
        time.sleep(3600)


def test_hangs(roundtrip):
    roundtrip(Hangs())
