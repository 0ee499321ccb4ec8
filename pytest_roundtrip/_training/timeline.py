"""What a run's folder held at each moment. Only what an event names is looked at again."""

import stat
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from itertools import groupby
from typing import Final, NamedTuple

from .._errors import OptionError
from .._system.folder_events import Event, FolderEvents, Mask
from .._system.processes import Groups
from .._system.real import os, time
from . import contents, names
from .contents import Contents, Entry, Pack, State

MOST_CHANGES: Final = 100_000
_ALWAYS_READ_BYTES: Final = 1 << 20
_TICK_NANOSECONDS: Final = 20_000_000  # two writes this close may leave a file the same time


class Act(Enum):
    """What the program had just done. The value goes into a message."""

    START = "starting"
    STEP = "taking a step"
    CREATE = "creating"
    WRITE = "writing"
    CLOSE = "closing"
    RENAME = "renaming"
    DELETE = "deleting"


@dataclass(eq=False)
class Opening:
    """One time that a file was open for writing."""

    name: str
    flags: int
    first: int  # the number of a moment
    last: int | None = None
    size: int = 0  # that the file had reached in the end


class Moment(NamedTuple):
    number: int
    edits: int  # how many of the timeline's edits lead to it
    key: int  # equal for equal states
    steps: int  # that had ended
    closes: int  # of files that the run wrote or made
    act: Act
    changed: tuple[str, ...]  # as they are shown; the last is what the act is about
    removed: tuple[str, ...]
    open: tuple[Opening, ...]
    size: int = 0  # of that last file

    @property
    def name(self) -> str:
        return next(iter((*self.changed[-1:], *self.removed[:1])), "")


@dataclass(eq=False)
class _File:
    contents: Contents = Contents()  # noqa: RUF009
    blocks: list[bytes] = field(default_factory=list)
    stamp: tuple[int, int] = (-1, -1)  # its size and time when it was last seen
    opening: Opening | None = None
    writes_in_place: int = 0  # in a row
    is_unread: bool = False
    was_closed: bool = False  # since it was last written


class Timeline:
    def __init__(self, root: str, pack: Pack, start: State) -> None:
        self.root, self.pack = root, pack
        self.edits: list[tuple[str, Entry | None]] = list(start.items())
        self.state = dict(start)
        self.key = sum(hash((path, entry.identity)) for path, entry in start.items())
        self.moments: list[Moment] = []
        self.openings: list[Opening] = []
        self.appended: set[str] = set()  # the names of files that were appended to
        self.steps = self.closes = self.changes = 0
        self.has_every_change = False
        self._last_walk = time.time_ns()
        self._files: dict[str, _File] = {}
        self._open: dict[str, _File] = {}
        self._changed: dict[str, None] = {}
        self._removed: dict[str, None] = {}
        self._watch: Callable[[str], None] = lambda _: None
        self._open_flags: Callable[[str], int | None] = lambda _: None
        self._add_moment(Act.START)

    def follow(self, events: FolderEvents, groups: Groups) -> None:
        """From now on, `look` is called with each event, while the groups are stopped."""
        self._watch, self._open_flags, self.has_every_change = events.watch, groups.open_flags, True
        for path in ("", *(p for p, entry in self.state.items() if stat.S_ISDIR(entry.mode))):
            events.watch(os.path.join(self.root, path))

    def state_at(self, moment: Moment) -> State:
        state = dict(self.edits[: moment.edits])
        return {path: entry for path, entry in state.items() if entry is not None}

    def look(self, events: Iterable[Event]) -> None:
        """Take in what the events name, as one moment."""
        act, moving = None, dict[str, _File]()
        for mask, full_path in events:
            path = full_path.removeprefix(os.path.join(self.root, ""))
            if mask & (Mask.DELETED | Mask.MOVED_AWAY):
                moving, act = self._remove(path), Act.DELETE
            elif mask & Mask.MOVED_HERE:
                self._remove(path)
                self._removed.pop(names.shown(path), None)
                self._files |= {path + rest: file for rest, file in moving.items()}
                self._read(path)
                moving, act = {}, Act.RENAME
            elif mask & Mask.CLOSED:
                self._close(path)
                act = act or Act.CLOSE
            elif mask & Mask.ATTRIBUTES:
                self._read_times(path)
            else:
                self._read(path, was_written=True)
                act = Act.WRITE if path in self._files else Act.CREATE
            self._read_times(os.path.dirname(path))
        if act and not (act is Act.WRITE and not self._changed):
            self._add_moment(act)

    def look_at_step(self) -> None:
        self._look_for_unannounced()
        self._add_moment(Act.STEP)

    def look_at_end(self) -> None:
        self._look_for_unannounced()
        if self._changed or self._removed:
            self._add_moment(Act.WRITE)

    def _look_for_unannounced(self) -> None:
        if self.has_every_change:  # a write through a memory map has no event
            for path, file in list(self._open.items()):
                if file.opening and file.opening.flags & os.O_RDWR:
                    self._take(path, file, 0)
            return
        settled, self._last_walk = self._last_walk - _TICK_NANOSECONDS, time.time_ns()
        with suppress(FileNotFoundError):  # nothing has stopped the other threads and ranks
            present = dict(contents.walk(self.root))
            for path in self.state.keys() - present.keys():
                self._remove(path)
            for path, status in present.items():
                known = self.state.get(path)
                times = status.st_mtime_ns, status.st_ctime_ns  # on Windows, only the first moves
                if not known or times != (known.modified, known.changed) or max(times) > settled:
                    self._read_one(path, status, was_written=False)

    def _add_moment(self, act: Act) -> None:
        last = next(reversed(self._changed), "")
        for path, file in list(self._open.items()):
            if file.is_unread:
                self._take(path, file, 0)
        changed = (*(name for name in self._changed if name != last), *filter(None, [last]))
        self.changes += act not in (Act.START, Act.STEP, Act.CLOSE)
        if self.changes > MOST_CHANGES:
            raise OptionError(
                f"the program is still changing its folder after {MOST_CHANGES:,} changes; "
                "make it take fewer steps, or write its logs elsewhere"
            )
        entry = self.state.get(os.path.join(names.FOLDER, *last.split("/"))) if last else None
        opened = tuple(file.opening for file in self._open.values() if file.opening)
        counts = len(self.moments), len(self.edits), self.key, self.steps, self.closes
        size = entry.contents.size if entry else 0
        self.moments.append(Moment(*counts, act, changed, tuple(self._removed), opened, size))
        self._changed, self._removed = {}, {}

    def _put(self, path: str, entry: Entry | None) -> None:
        before = self.state.pop(path, None)
        self.edits.append((path, entry))
        if entry is not None:
            self.state[path] = entry
        if (before and before.identity) != (entry and entry.identity):
            self.key += hash((path, entry.identity)) if entry else 0
            self.key -= hash((path, before.identity)) if before else 0
            (self._changed if entry else self._removed)[names.shown(path)] = None

    def _remove(self, path: str) -> dict[str, _File]:
        """Returns the files that were there, by what follows the path in theirs."""
        is_folder = path in self.state and stat.S_ISDIR(self.state[path].mode)
        below = [each for each in self.state if each.startswith(path + os.sep)] if is_folder else []
        files = {}
        for each in [path, *below] if path in self.state else ():
            self._put(each, None)
            self._open.pop(each, None)
            if file := self._files.pop(each, None):
                files[each.removeprefix(path)] = file
        return files

    def _read(self, path: str, was_written: bool = False) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):  # a later event removes it
            status = os.lstat(os.path.join(self.root, path))
            if stat.S_ISDIR(status.st_mode):
                self._watch(os.path.join(self.root, path))
                for name, each in contents.walk(self.root, path):
                    if stat.S_ISDIR(each.st_mode):
                        self._watch(os.path.join(self.root, name))
                    self._read_one(name, each, was_written=False)
            self._read_one(path, status, was_written)

    def _read_one(self, path: str, status: "os.stat_result", was_written: bool) -> None:
        full_path, found = os.path.join(self.root, path), Contents()
        if stat.S_ISREG(status.st_mode):
            self._read_file(path, status, was_written)
            return
        if stat.S_ISLNK(status.st_mode):
            found = Contents(digest=os.fsencode(os.readlink(full_path)))
        elif not stat.S_ISDIR(status.st_mode):  # a pipe or a socket holds nothing
            return
        self._put(path, Entry(status.st_mode, status.st_mtime_ns, status.st_ctime_ns, found))

    def _read_file(self, path: str, status: "os.stat_result", was_written: bool) -> None:
        file = self._files.setdefault(path, _File())
        if was_written and file.opening is None:
            self._note_opening(path, file)
        if file.opening:
            self._open[path], file.opening.size = file, status.st_size
        stamp, file.stamp = file.stamp, (status.st_size, status.st_mtime_ns)
        # Another thread than the main one may close a file again before it is stopped.
        is_unseen = (file.was_closed and not file.opening) or not self.has_every_change
        file.was_closed = False
        if is_unseen and (was_written or not self.has_every_change):
            self._take_and_note_appending(path, file)
        elif not was_written and stamp == file.stamp:  # only renamed
            self._take(path, file, 0 if file.is_unread else status.st_size)
        elif was_written and status.st_size > stamp[0] and not file.is_unread:
            self._take(path, file, file.contents.size)  # closing it reads it whole
        else:
            file.writes_in_place += 1
            # Reading a large file after each write would take quadratic time.
            is_sampled = not file.writes_in_place & (file.writes_in_place - 1)
            file.is_unread = bool(file.opening)
            if is_sampled or status.st_size < _ALWAYS_READ_BYTES or not file.opening:
                self._take(path, file, 0)

    def _note_opening(self, path: str, file: _File) -> None:
        if (flags := self._open_flags(os.path.join(self.root, path))) is not None:
            file.opening = Opening(names.shown(path), flags, len(self.moments))
            file.writes_in_place = 0
            self.openings.append(file.opening)
            if flags & os.O_APPEND:
                self.appended.add(file.opening.name)

    def _close(self, path: str) -> None:
        self.closes += 1
        if path not in self.state:
            return
        file = self._files.setdefault(path, _File())
        is_appended = file.opening and file.opening.flags & os.O_APPEND
        if file.opening:
            file.opening.last = len(self.moments)
        file.opening, file.was_closed = None, True
        self._open.pop(path, None)
        if not is_appended:
            self._take(path, file, 0)

    def _take_and_note_appending(self, path: str, file: _File) -> None:
        kept, size = self.pack.size, file.contents.size
        self._take(path, file, 0)
        if size and 0 < self.pack.size - kept == file.contents.size - size:
            self.appended.add(names.shown(path))

    def _take(self, path: str, file: _File, start: int) -> None:
        full_path = os.path.join(self.root, path)
        with suppress(FileNotFoundError):
            status = os.stat(full_path)
            file.contents = self.pack.take(full_path, file.contents, file.blocks, start)
            file.is_unread = False
            times = status.st_mtime_ns, status.st_ctime_ns
            self._put(path, Entry(status.st_mode, *times, file.contents))

    def _read_times(self, path: str) -> None:
        with suppress(OSError):
            if entry := self.state.get(path):
                status = os.lstat(os.path.join(self.root, path))
                if stat.S_IFMT(status.st_mode) == stat.S_IFMT(entry.mode):
                    times = status.st_mtime_ns, status.st_ctime_ns
                    self._put(path, Entry(status.st_mode, *times, entry.contents))

    def logs(self) -> set[str]:
        """Return the names of the files that were appended to, or that stayed open."""
        kinds = Counter(names.kind_of(each.name) for each in self.openings)
        logs = self.appended - self._written_in_one_go()
        for each in self.openings:
            first, last = self.moments[each.first], self.moments[(each.last or 0) - 1]
            outlasts_more = last.steps > first.steps or last.closes > first.closes
            is_sole = kinds[names.kind_of(each.name)] == 1
            is_for_most = last.steps - first.steps > self.steps / 2 or (
                last.closes - first.closes > self.closes / 2
            )
            if (is_sole and outlasts_more) or is_for_most:
                logs.add(each.name)
        return logs

    def _written_in_one_go(self) -> set[str]:
        """Return the files that were made anew and then finished before anything else happened."""
        first_flags = {each.name: each.flags for each in reversed(self.openings)}
        happenings = (m for m in self.moments if m.name or m.act is Act.STEP)
        rows = Counter(name for name, _ in groupby(happenings, lambda moment: moment.name))
        made_anew = (name for name, flags in first_flags.items() if not flags & os.O_APPEND)
        return {name for name in made_anew if rows[name] == 1}
