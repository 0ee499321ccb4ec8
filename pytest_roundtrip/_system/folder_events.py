"""Linux's inotify, which sees native writers too, and can stop a process as its call returns."""

import ctypes
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from enum import IntFlag
from typing import Final, NamedTuple

from . import processes
from .real import os

_libc: Final = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
_HEADER: Final = struct.Struct("iIII")
_BUFFER_BYTES: Final = 1 << 16


class Mask(IntFlag):
    """The numbers are from inotify(7)."""

    WRITTEN = 0x2
    ATTRIBUTES = 0x4
    CLOSED = 0x8  # after it was open for writing
    MOVED_AWAY = 0x40
    MOVED_HERE = 0x80
    CREATED = 0x100
    DELETED = 0x200


class Event(NamedTuple):
    mask: int
    path: str


class FolderEvents:
    """Raises OSError where the system has no inotify, or no more of it to give."""

    def __init__(self, groups: Sequence[int]) -> None:
        """Each of these process groups is stopped at each event."""
        if _libc is None:
            raise OSError("this system has no inotify")
        self.descriptors: list[int] = []
        self.folders: dict[int, str] = {}
        try:
            for group in groups or [0]:  # a descriptor has one owner
                self.descriptors.append(_call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC))
                if group:
                    processes.stop_when_readable(self.descriptors[-1], group)
        except OSError:
            self.close()
            raise
        self.reader = self.descriptors[0]

    def watch(self, folder: str) -> None:
        """Watch one folder, without those inside it."""
        for descriptor in reversed(self.descriptors):
            number = _call("inotify_add_watch", descriptor, os.fsencode(folder), sum(Mask))
        self.folders[number] = folder

    def read(self) -> list[Event]:
        """Return the events so far. The system merges equal ones that haven't been read."""
        data, *_ = map(_drain, self.descriptors)
        events, at = [], 0
        while at < len(data):
            number, mask, _, size = _HEADER.unpack_from(data, at)
            at += _HEADER.size + size
            if name := os.fsdecode(data[at - size : at].rstrip(b"\0")):
                events.append(Event(mask, os.path.join(self.folders[number], name)))
        return events

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())


def _call(name: str, *arguments: object) -> int:
    if (result := int(getattr(_libc, name)(*arguments))) < 0:
        raise OSError(number := ctypes.get_errno(), f"{name}: {os.strerror(number)}")
    return result


def _drain(descriptor: int) -> bytes:
    pieces = []
    with suppress(BlockingIOError):
        while True:
            pieces.append(os.read(descriptor, _BUFFER_BYTES))
    return b"".join(pieces)
