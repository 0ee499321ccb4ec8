"""Keep each state of each file, in little more room than the run has written, and put one back."""

import stat
from _io import FileIO
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, Final, NamedTuple

from xxhash import xxh3_64_digest

from .._system import files
from .._system.real import os, time
from . import home
from .names import kind_of

_BLOCK_BYTES: Final = 1 << 14
_MOST_AT_ONCE: Final = 1 << 22
_MOST_ORDERED: Final = 3  # of the newest namesakes, for which the clock is waited for

Piece = tuple[int, int, int]  # where it lies in the file, where in the pack, and its length


class Contents(NamedTuple):
    size: int = 0
    digest: bytes = b""
    pieces: tuple[Any, ...] = ()  # those before the last, linked in this way, and the last

    def flat(self) -> tuple[int, list[Piece]]:
        """Return its size, and the pieces in the order in which they were written."""
        found, link = [], self.pieces
        while link:
            link, piece = link
            found.append(piece)
        return self.size, found[::-1]


class Entry(NamedTuple):
    """A file, a folder or a link."""

    mode: int
    modified: int
    changed: int
    contents: Contents = Contents()  # of a link, only the digest: its target

    @property
    def identity(self) -> tuple[int, bytes]:
        return stat.S_IFMT(self.mode), self.contents.digest


State = Mapping[str, Entry]  # by the path below the watched folder


def digest_of(path: str) -> bytes:
    with FileIO(path) as file:
        return _joined(list(map(xxh3_64_digest, iter(lambda: file.read(_BLOCK_BYTES), b""))))


def _joined(blocks: list[bytes]) -> bytes:
    return xxh3_64_digest(b"".join(blocks))


class Pack:
    """One file that holds the pieces of all others."""

    def __init__(self, path: str) -> None:
        self.path, self.file, self.size = path, FileIO(path, "a"), 0

    def close(self) -> None:
        self.file.close()

    def take(self, path: str, earlier: Contents, blocks: list[bytes], start: int = 0) -> Contents:
        """Add what differs from `earlier` after `start`. Updates the digests in `blocks`."""
        number, pieces = start // _BLOCK_BYTES, earlier.pieces
        with FileIO(path) as file:
            size = file.seek(number * _BLOCK_BYTES)
            while block := file.read(_BLOCK_BYTES):
                known = min(max(earlier.size - size, 0), _BLOCK_BYTES)
                if not known or [xxh3_64_digest(block[:known])] != blocks[number : number + 1]:
                    known = 0
                if known < len(block):
                    pieces = self._add(pieces, size + known, block[known:])
                    blocks[number : number + 1] = [xxh3_64_digest(block)]
                number, size = number + 1, size + len(block)
        del blocks[number:]
        return Contents(size, _joined(blocks), pieces if size else ())

    def _add(self, pieces: tuple[Any, ...], offset: int, data: bytes) -> tuple[Any, ...]:
        files.write_all(self.file.fileno(), data)
        at, self.size = self.size, self.size + len(data)
        if pieces:
            before, (last_offset, last_at, length) = pieces
            if (last_offset + length, last_at + length) == (offset, at):
                return before, (last_offset, last_at, length + len(data))
        return pieces, (offset, at, len(data))


def write(pack: str, size: int, pieces: list[Piece], path: str) -> None:
    with FileIO(pack) as source, FileIO(path, "w") as target:
        for offset, at, length in pieces:
            source.seek(at)
            target.seek(offset)
            for done in range(0, length, _MOST_AT_ONCE):
                files.write_all(target.fileno(), source.read(min(length - done, _MOST_AT_ONCE)))
        target.truncate(size)


def walk(root: str, below: str = "") -> Iterator[tuple[str, "os.stat_result"]]:
    """Yield each path below a folder, with parents first."""
    # Not `scandir`: on Windows it gives no inode, and an old size and time for an open file.
    inside = (os.path.join(below, name) for name in os.listdir(os.path.join(root, below)))
    found = [(name, os.lstat(os.path.join(root, name))) for name in inside]
    for name, status in found:
        yield name, status
        if stat.S_ISDIR(status.st_mode):
            yield from walk(root, name)


class Folder:
    """The one folder that all runs of a check work in."""

    def __init__(self, root: str, pack: Pack) -> None:
        self.root, self.pack = root, pack
        # By path, the digest of each file that was put there, and how to tell that it is untouched.
        self._placed: dict[str, tuple[bytes, tuple[int, int, int]]] = {}

    def digest(self, name: str) -> bytes | None:
        """Return that of the file that the path leads to, if there is one."""
        path = os.path.join(self.root, name)
        if not os.path.isfile(path):
            return None
        digest, stamp = self._placed.get(name, (b"", None))
        return digest if stamp == _stamp(os.stat(path)) else digest_of(path)

    def restore(self, state: State) -> None:
        kept = self._remove_others(state)
        for name in sorted(state.keys() - kept):
            entry, path = state[name], os.path.join(self.root, name)
            if stat.S_ISDIR(entry.mode):
                os.mkdir(path)
            elif stat.S_ISLNK(entry.mode):
                os.symlink(os.fsdecode(entry.contents.digest), path)
            else:
                write(self.pack.path, *entry.contents.flat(), path)
        self._restore_times(state)

    def _remove_others(self, state: State) -> set[str]:
        """Remove all that the state doesn't have in just that way. Returns the paths that stay."""
        kept: set[str] = set()
        for name, status in list(walk(self.root)):
            wanted, path = state.get(name), os.path.join(self.root, name)
            if os.path.dirname(name) and os.path.dirname(name) not in kept:
                continue
            if stat.S_ISDIR(status.st_mode):
                os.chmod(path, 0o700)
                is_wanted = wanted is not None and stat.S_ISDIR(wanted.mode)
                kept.add(name) if is_wanted else home.remove(path)
            elif wanted and self._placed.get(name) == (wanted.contents.digest, _stamp(status)):
                kept.add(name)
            else:
                home.remove_file(path)
        return kept

    def _restore_times(self, state: State) -> None:
        """A program may choose its checkpoint by either time. That of a change can't be set."""
        names = sorted(state, key=lambda name: state[name].changed)
        namesakes: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name in names:
            namesakes[os.path.dirname(name), kind_of(name)].append(name)
        pairs = map(pairwise, namesakes.values())
        older = {new: old for each in pairs for old, new in list(each)[-_MOST_ORDERED:]}
        changed, self._placed = {}, {}
        for name in (name for name in names if not stat.S_ISLNK(state[name].mode)):
            entry, path = state[name], os.path.join(self.root, name)
            os.chmod(path, stat.S_IMODE(entry.mode))
            for _ in range(20):
                os.utime(path, ns=(entry.modified, entry.modified))
                changed[name] = (status := os.stat(path)).st_ctime_ns
                if changed.get(older.get(name, "")) != changed[name]:
                    break
                time.sleep(0.001)
            self._placed[name] = entry.contents.digest, _stamp(status)


def _stamp(status: "os.stat_result") -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
