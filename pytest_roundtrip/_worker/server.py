"""The warm interpreter. It only imports libraries, and does each job in a fork of itself."""

import faulthandler
import os
import signal
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection, Listener
from typing import Final

from .. import _libraries
from .._guard.child import can_fork, run_in_child
from .._guard.ending import DONE, post
from .job import Job

DIED: Final = "died"  # (DIED, Death)


def serve(forks: bool) -> None:
    faulthandler.enable(all_threads=False)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # unwinds, and so ends a running child
    with Listener(authkey=bytes.fromhex(sys.stdin.readline())) as listener:
        print(listener.address, flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        connection = listener.accept()
    with connection, suppress(EOFError, OSError):  # the test's process has gone
        while True:
            _do(connection.recv(), connection, forks and can_fork())


def _do(job: Job, connection: Connection, forks: bool) -> None:
    send = partial(post, connection)
    job.surroundings.enter()
    for library in job.libraries:
        with suppress(Exception):  # a load that needs it will say what is wrong
            import_module(library)
            _libraries.adapter_modules(library)
    list(_libraries.runtimes())
    send((DONE,))
    if not forks:
        job.run(send)
    elif death := run_in_child(job.run, job.timeout, send, watching=connection):
        send((DIED, death))
    send((DONE,))
