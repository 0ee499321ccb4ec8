"""A part that is made anew is compared by what it holds, and nothing is passed over in silence."""

import bz2
import collections
import contextvars
import hashlib
import hmac
import io
import itertools
import lzma
import mmap
import multiprocessing
import queue
import random
import socket
import sqlite3
import threading
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from support import AsIs, Box, check, faults, noted, only, planted

from pytest_roundtrip._snapshot import native
from pytest_roundtrip._snapshot.parts import UNREAD

TARGETS = [Box(n=0), Box(n=1)]
VARIABLE = contextvars.ContextVar("variable")
SPAWN = multiprocessing.get_context("spawn")


def after(method, obj, *args):
    getattr(obj, method)(*args)
    return obj


def advanced(iterator, steps):
    list(itertools.islice(iterator, steps))
    return iterator


def counting():
    for _ in range(5):
        yield 0


# Each makes an object that holds the number 0 or 1 in some way.
STATEFUL = {
    "generator": lambda n: advanced(counting(), n + 1),
    "list iterator": lambda n: advanced(iter([1, 2]), n),
    "map": lambda n: advanced(map(str, [1, 2]), n),
    "count": itertools.count,
    "repeat": lambda n: itertools.repeat("a", n),
    "chain": lambda n: advanced(itertools.chain([1, 2], [3]), n + 1),
    "sha256": lambda n: hashlib.sha256(bytes(n)),
    "blake2b": lambda n: hashlib.blake2b(bytes(n)),
    "shake": lambda n: hashlib.shake_128(bytes(n)),
    "hmac": lambda n: hmac.new(bytes([n + 1]), digestmod="sha1"),
    "compressor": lambda n: after("compress", zlib.compressobj(), bytes(n)),
    "BytesIO": lambda n: after("seek", io.BytesIO(b"ab"), n),
    "StringIO": lambda n: io.StringIO(str(n)),
    "text wrapper": lambda n: io.TextIOWrapper(io.BytesIO(bytes(n))),
    "mmap": lambda n: after("write", mmap.mmap(-1, 1), bytes([n])),
    "Queue": lambda n: after("put", queue.Queue(), n),
    "SimpleQueue": lambda n: after("get", after("put", after("put", queue.SimpleQueue(), 9), n)),
    "weak reference": lambda n: weakref.ref(TARGETS[n]),
    "weak proxy": lambda n: weakref.proxy(TARGETS[n]),
    "Context": lambda n: after("run", contextvars.Context(), VARIABLE.set, n),
    "ContextVar": lambda n: after("set", contextvars.ContextVar("a"), n),
    "Random": random.Random,
    "thread-local": lambda n: after("__setattr__", threading.local(), "n", n),
    "Event": lambda n: after("set" if n else "clear", threading.Event()),
    "Semaphore": threading.Semaphore,
    "Thread": lambda n: threading.Thread(daemon=bool(n)),
    "thread pool": lambda n: ThreadPoolExecutor(n + 1),
    "shared value": lambda n: SPAWN.Value("i", n),
    "shared array": lambda n: SPAWN.Array("d", [n]),
    "raw shared value": lambda n: SPAWN.RawValue("i", n),
    "process semaphore": lambda n: SPAWN.Semaphore(n + 2),
    "process event": lambda n: after("set" if n else "clear", SPAWN.Event()),
    "process queue": lambda n: SPAWN.Queue(n + 1),
}


def remade(obj, copy):
    return planted(Box(part=obj), lambda _: Box(part=copy), through=AsIs)


@pytest.mark.parametrize("name", STATEFUL)
def test_a_part_that_is_made_anew_must_hold_the_same(name):
    make = STATEFUL[name]
    assert remade(make(0), make(0)).ok
    assert remade(make(0), make(1)).findings[0].path.startswith("obj.part")


@pytest.mark.parametrize("make", [bz2.BZ2Compressor, lzma.LZMACompressor, zlib.decompressobj])
def test_state_that_cannot_be_read_is_a_note_unless_the_copy_has_that_very_object(make):
    part = make()
    assert noted(remade(part, make())) == {("opaque", "obj.part")}
    assert not remade(part, part).notes


def test_handles_are_not_compared_by_their_numbers():
    with ExitStack() as stack:

        def handles():
            made = [socket.socket(), *SPAWN.Pipe()]
            return (
                [stack.enter_context(closing(each)) for each in made],
                SPAWN.Lock(),
                threading.RLock(),
            )

        first, second = handles(), handles()
        assert not noted(remade(first, second))
        second[0][1].close()
        assert only(remade(first, second)).path == "obj.part[0][1].closed"


def test_a_readers_position_is_a_note():
    with open(__file__, "rb") as first, open(__file__, "rb") as second:
        assert not noted(remade(first, second))
        first.read(1)
        assert noted(remade(first, second)) == {("metadata", "obj.part")}


def test_a_connection_that_was_never_opened_does_not_end_the_run():
    assert faults(check(sqlite3.Connection.__new__(sqlite3.Connection))) == [("dump", "obj")]


class Holder:
    """Only its hook can tell what its native part holds."""

    def __init__(self, text):
        self._native = bz2.BZ2Compressor()
        TEXTS[id(self._native)] = text

    def __reduce__(self):
        return Holder, (TEXTS[id(self._native)],)


TEXTS = {}


def test_the_owners_hook_tells_unreadable_parts_apart():
    assert noted(check(Holder("a"))) == {("opaque", "obj._native")}
    assert "own hook pickles something else" in only(remade(Holder("a"), Holder("b"))).message


class Stamps(Holder):
    def __reduce__(self):
        return Stamps, (random.random(),)


def test_a_hook_that_gives_something_else_each_time_tells_nothing():
    assert noted(check(Stamps("a"))) == {("opaque", "obj._native")}


@pytest.mark.parametrize(("length", "is_unread"), [(2, False), (4, True)])
def test_native_items_beyond_the_limit_count_as_unread(monkeypatch, length, is_unread):
    monkeypatch.setattr(native, "_MOST_ITEMS", 3)
    parts = native.state_reader([collections.deque])(collections.deque(range(length)))
    assert (UNREAD in parts) == is_unread
