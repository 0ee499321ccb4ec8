"""The files, descriptors and processes that an object holds or names."""

import _socket
import io
import logging
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import connection
from typing import Any, Final, NamedTuple

from .._snapshot.classes import find
from .._snapshot.model import NodeKind, Recording, is_node
from .._snapshot.stdlib_streams import raw_file
from .._system.real import os, tempfile
from .pids import SMALLEST_PID

Inode = tuple[int, int]
_LONGEST_PATH: Final = 4096
_LONGEST_NAME: Final = 40
_MOST_DESCRIPTORS: Final = 1 << 16
_DESCRIPTOR_NAME: Final = re.compile(
    r"(^|[^a-z])(fd|fileno|descriptor|handle|pipe|sock(et)?)s?($|[^a-z])|fds?$", re.I
)
_PIDS: Final = range(SMALLEST_PID, 1 << 22)


class OwnedResources(NamedTuple):
    """Plain data. Each value is the position of the recording's cell that holds or names it."""

    held: dict[Inode, int]
    named: dict[Inode, int]
    pids: dict[int, int]
    has_finalizer: bool = False


class LogHandler(NamedTuple):
    position: int
    logger: logging.Logger
    handler: logging.Handler

    def is_attached(self) -> bool:
        return self.handler in self.logger.handlers


def inode(status: "os.stat_result") -> Inode:
    return status.st_dev, status.st_ino


def files_of(record: Recording) -> list[Any]:
    """Return the object's files that are open and have a descriptor."""
    raws = ((file, raw_file(file)) for file in record.instances(io.IOBase.__base__))
    return [file for file, raw in raws if type(raw) is io.FileIO and not raw.closed]


def _position(record: Recording, obj: object) -> int:
    node = record.nodes_by_id[id(obj)]
    return next(position for position, cell in enumerate(record.cells) if cell is node)


def open_files(record: Recording) -> dict[int, int]:
    """Return, by the descriptor of each file object, the position of its cell."""
    return {raw_file(file).fileno(): _position(record, file) for file in files_of(record)}


def descriptors_of(record: Recording) -> dict[int, int]:
    """Return the same for files, sockets, pipes, and numbers that are named as descriptors."""
    cells = ((record.cells[position], position) for position in _named_as_descriptors(record))
    found = {cell: at for cell, at in cells if type(cell) is int and 2 < cell < _MOST_DESCRIPTORS}
    for held in record.instances(_socket.socket):
        found[_socket.socket.fileno(held)] = _position(record, held)
    for held in record.instances(connection.Connection):
        found[vars(held).get("_handle") or -1] = _position(record, held)
    return found | open_files(record)


def _named_as_descriptors(record: Recording) -> Iterator[int]:
    """Yield the positions of the cells that such an attribute or key holds, itself or in a list."""
    named = {label for labels in set(record.labels.values()) for label in labels}
    named |= {cell for cell in record.cells if type(cell) is str and len(cell) < _LONGEST_NAME}
    named = {name for name in named if _DESCRIPTOR_NAME.search(str(getattr(name, "name", name)))}
    for node, form in enumerate(record.forms if named else ()):
        children = record.children(node)
        keys = children[: len(children) // 2] if form.kind is NodeKind.MAPPING else []
        for index, name in enumerate(record.labels.get(node, keys)):
            if name in named:
                yield (position := record.starts[node] + len(keys) + index)
                if is_node(cell := record.cells[position]) and cell[0] not in record.labels:
                    start = record.starts[cell[0]]
                    yield from range(start, start + len(record.children(cell[0])))


def log_handlers(record: Recording) -> list[LogHandler]:
    """Return the handlers of the object's loggers, which no comparison sees."""
    return [
        LogHandler(_position(record, logger), logger, handler)
        for logger in record.instances(logging.Logger)
        for handler in logger.handlers
    ]


def resources_of(record: Recording) -> OwnedResources:
    named: dict[Inode, int] = {}
    numbers: dict[int, int] = {}
    nearby: set[str] = set()
    with suppress(OSError):
        nearby = set(os.listdir())
    for position, cell in enumerate(record.cells):
        if type(cell) is int and cell in _PIDS:
            numbers.setdefault(cell, position)
        elif isinstance(cell, str | bytes) and len(cell) < _LONGEST_PATH:
            try:
                if os.sep in (text := os.fsdecode(cell)) or text in nearby:
                    named.setdefault(inode(os.stat(os.path.expanduser(text))), position)
            except (OSError, ValueError):
                continue
    for position, _, handler in log_handlers(record):
        if isinstance(handler, logging.FileHandler):
            with suppress(OSError):
                named.setdefault(inode(os.stat(handler.baseFilename)), position)
    for folder in (os.sep, os.curdir, tempfile.gettempdir()):  # all sorts of things lie in these
        with suppress(OSError):
            named.pop(inode(os.stat(folder)), None)
    pids = {number: position for number, position in numbers.items() if _may_be_process(number)}
    has_finalizer = any(find(cls, "__del__")[0] for cls in record.classes)
    return OwnedResources(_held_inodes(record), named, pids, has_finalizer)


def _may_be_process(number: int) -> bool:
    try:
        os.getpgid(number)
    except (OSError, AttributeError) as error:  # Windows can't tell
        return not isinstance(error, ProcessLookupError)
    return True


def _held_inodes(record: Recording) -> dict[Inode, int]:
    found = {}
    for descriptor, position in open_files(record).items():
        with suppress(OSError):
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                found[inode(status)] = position
    return found


def flush(files: list[Any]) -> None:
    """Write buffered text now, or a child would write it too."""
    for file in files:
        with suppress(OSError, ValueError):
            if raw_file(file).writable():
                file.flush()


@contextmanager
def positions_kept(files: list[Any]) -> Iterator[None]:
    """Put back the positions of the files that are read. One that a hook appends to goes on."""
    positions = []
    for file in files:
        with suppress(OSError, ValueError):
            if raw_file(file).readable():
                positions.append((file, file.tell(), os.fstat(file.fileno()).st_size))
    try:
        yield
    finally:
        for file, position, size in positions:
            with suppress(OSError, ValueError):
                has_appended = position == size < file.tell()
                if file.tell() != position and not has_appended:
                    file.seek(position)
