"""A two-way connection between processes, on raw descriptors."""

import _socket
import sys
from _io import FileIO
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final

from .files import write_all
from .real import os, pickle, select, time

Send = Callable[[Any], None]

_HEADER_BYTES: Final = 8
_MOST_AT_ONCE: Final = 200  # descriptors in one message


class Channel:
    """Carries pickled messages and, except on Windows, descriptors."""

    def __init__(self, reader: int, writer: int | None = None) -> None:
        self.reader, self.writer = reader, reader if writer is None else writer

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        if sys.platform == "win32":
            (near, to_near), (far, to_far) = os.pipe(), os.pipe()
            return cls(near, to_far), cls(far, to_near)
        first, second = _socket.socketpair()
        for end in (first, second):
            end.setblocking(True)  # the test may have set a default timeout
        return cls(first.detach()), cls(second.detach())

    @classmethod
    def from_standard_streams(cls) -> "Channel":
        """Take over the channel that `processes.start_python` gave this process."""
        channel = cls(os.dup(0), os.dup(1) if sys.platform == "win32" else None)
        for descriptor in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        return channel

    def close(self) -> None:
        for descriptor in {self.reader, self.writer} - {-1}:
            os.close(descriptor)
        self.reader = self.writer = -1

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        write_all(self.writer, len(data).to_bytes(_HEADER_BYTES, "little") + data)

    def receive(self) -> Any:
        """Wait for the next message. Raises EOFError once the other end is closed."""
        return pickle.loads(self._read(int.from_bytes(self._read(_HEADER_BYTES), "little")))

    def _read(self, size: int) -> bytearray:
        left = memoryview(data := bytearray(size))
        with FileIO(self.reader, closefd=False) as file:
            while left:
                try:
                    count = file.readinto(left)
                except ConnectionError:
                    count = 0
                if not count:
                    raise EOFError
                left = left[count:]
        return data

    def send_descriptors(self, descriptors: Sequence[int]) -> None:
        for at in range(0, len(descriptors), _MOST_AT_ONCE):
            rights = array("i", descriptors[at : at + _MOST_AT_ONCE])
            with self._as_socket() as end:
                end.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])

    def receive_descriptors(self, count: int) -> list[int]:
        received = array("i")
        while len(received) < count:
            with self._as_socket() as end:
                _, rights, _, _ = end.recvmsg(
                    1, _socket.CMSG_LEN(_MOST_AT_ONCE * received.itemsize)
                )
            if not rights:
                raise EOFError
            received.frombytes(rights[0][2])
        return list(received)

    @contextmanager
    def _as_socket(self) -> Iterator[_socket.socket]:
        end = _socket.socket(fileno=self.reader)
        try:
            end.setblocking(True)
            yield end
        finally:
            end.detach()


def readable(channels: Sequence[Any], seconds: float | None) -> list[Any]:
    """Wait until some channels have a message or are closed, and return those.

    Anything else with a `reader` may be among them, except on Windows.
    """
    if sys.platform == "win32":
        if not (ready := list(filter(_pipe_is_readable, channels))):
            time.sleep(min(seconds or 0, 0.005))
        return ready
    poller = select.poll()
    for channel in channels:
        poller.register(channel.reader, select.POLLIN)
    events = dict(poller.poll(None if seconds is None else seconds * 1000))
    return [channel for channel in channels if channel.reader in events]


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _pipe_is_readable(channel: Channel) -> bool:
        try:
            return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(channel.reader))[0])
        except BrokenPipeError:
            return True
