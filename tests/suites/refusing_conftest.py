"""Ends the run before a signal can reach every process, however the call was bound."""

import os
import sys

OWN_PID = os.getpid()


def refuse_strangers(event, args, leave=os._exit):
    if event in ("os.kill", "os.killpg") and args[1] and args[0] in (-1, 0, 1, OWN_PID):
        leave(97)


sys.addaudithook(refuse_strangers)
