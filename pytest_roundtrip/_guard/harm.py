"""In a child: refuse or undo what would destroy the test's data, and notice what was tried."""

import stat
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import FrameType
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._system import files
from .._system.child import Step, tell_parent
from .._system.real import os, time
from .backups import Backup, Loss, is_unwatched, unwatched
from .databases import DatabaseBackup, DatabaseWatch
from .owned import OwnedResources, inode
from .shared_memory import audit_blocks
from .steps import DROP, DUMP, LOAD, USE

_WRITES: Final = os.O_WRONLY | os.O_RDWR
_BYTES_PER_SECOND: Final = 5e6  # of a slow disk: a backup's time is not the hook's
_handlers: Final[dict[str, Callable[..., None]]] = {}  # the latest watch's, by audit event


class Harm(NamedTuple):
    step: str
    position: int  # of the recording's cell that holds or names what was harmed, or the root's
    action: str


class NewFiles(NamedTuple):
    """What the check's own dumps and copies have made, and so may destroy."""

    paths: set[str]
    since: int  # native code makes files without an audit event, so their age counts too


class _OldFile(NamedTuple):
    """A file or a folder that was there before the check."""

    path: str
    position: int | None = None  # None if the original neither holds nor names it
    is_held: bool = False


class Refused(BaseException):
    """Not an Exception, so that no hook swallows it and carries on."""


def _real(path: Any, folder: int | None = None) -> str:
    if folder not in (None, -1):
        path = os.path.join(f"/proc/self/fd/{folder}", os.fsdecode(path))
    return os.path.realpath(os.fsdecode(path))


def _parents(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _is_in_a_finalizer() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "__del__" or frame.f_code is weakref.finalize.__call__.__code__:
            return True
        frame = frame.f_back
    return False


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _handlers and not is_unwatched():
        with unwatched():
            _handlers[event](*args)


@cache
def _install() -> None:
    """Only once, since an audit hook stays, and each call of `id` runs it."""
    sys.addaudithook(_audit)
    audit_blocks()


class HarmWatch:
    """Watches a process's file calls and signals. It is for children, as an audit hook stays.

    A finalizer may destroy nothing that is older than the check. Any other hook is held only to
    the files that the original holds or names.
    """

    def __init__(
        self, resources: OwnedResources, descriptors: dict[int, int], new: NewFiles | None = None
    ) -> None:
        self.resources, self.new = resources, new or NewFiles(set(), time.time_ns())
        self.step, self.is_stopped = USE, False
        # Beside other children, a backup could catch a file that one of them has half written.
        self.may_back_up = True
        self.harm: list[Harm] = []
        self.old: dict[str, _OldFile] = {}  # a hook may put a new file in one's place
        self.backups: dict[str, Backup] = {}
        self.finalized: set[str] = set()  # the paths that a finalizer has opened for writing
        self.databases = DatabaseWatch(self._before_statement)
        self.descriptors = {}
        for descriptor, position in descriptors.items():
            with suppress(OSError):
                self.descriptors[descriptor] = position, os.fstat(descriptor)
        _handlers.update(
            {
                "open": self._open,
                "os.mkdir": lambda path, _, folder: self._make(_real(path, folder)),
                "sqlite3.connect": lambda path: self._make(_real(path)),
                "sqlite3.connect/handle": self.databases.on_connect,
                "os.remove": self._delete,
                "os.rmdir": self._delete,
                "shutil.rmtree": self._delete,
                "os.rename": self._rename,
                "os.truncate": self._truncate,
                "os.kill": self._kill,
                "os.killpg": self._kill,
                "roundtrip.shm_unlink": self._unlink_block,
            }
        )
        _install()
        for _, runtime in _libraries.runtimes():
            runtime.audit_saves()

    def enter(self, step: str) -> None:
        """End the last step, and put back what it has destroyed."""
        self.databases.stop()
        with unwatched():
            self._check_descriptors()
            for backup in list(self.backups.values()):
                with suppress(OSError):  # a database may be locked until the copy is gone
                    self._check_backup(backup)
            if self.databases.has_lost_in_memory() and self.step == DROP:
                self._note(0, f"{Loss.ROWS.value} an SQLite database")
        self.step = step
        if step == DROP or (step == LOAD and self.resources.has_finalizer):
            self.databases.start()

    def finish(self) -> list[Harm]:
        """End a serializer's steps, and return what they did."""
        self.enter(USE)
        with unwatched():
            for backup in self.backups.values():
                with suppress(OSError):  # what can't be put back now is left to the parent
                    if not backup.loss():
                        backup.discard()
        self.backups, self.finalized = {}, set()
        harm, self.harm = self.harm, []
        return harm

    def resources_now(self) -> OwnedResources:
        """Return them for another process, with each file that a hook put in an old one's place."""
        named = dict(self.resources.named)
        for old in self.old.values():
            with suppress(OSError):
                if old.position is not None:
                    named.setdefault(inode(os.lstat(old.path)), old.position)
        return self.resources._replace(named=named)

    def stop(self) -> None:
        self.is_stopped = True
        _handlers.clear()

    def _check_descriptors(self) -> None:
        """Closing and shortening raise no audit event, so they show only after the step."""
        for descriptor, (position, before) in list(self.descriptors.items()):
            try:
                after = os.fstat(descriptor)
            except OSError:
                after = None
            if after is None or inode(after) != inode(before):
                self._note(position, "close the file, pipe or socket that the original holds")
            elif stat.S_ISREG(after.st_mode) and after.st_size < before.st_size:
                self._note(position, "truncate the file that the original holds open")
            else:
                continue
            del self.descriptors[descriptor]

    def _check_backup(self, backup: Backup) -> None:
        if (loss := backup.loss()) is None:
            return
        old = self.old[backup.path]
        if is_dropping := self.step == DROP or old.path in self.finalized:
            is_harm = True
        elif self.step == DUMP and not old.is_held:  # it may save to a file that the object names
            is_harm = old.position is not None and loss in (Loss.DELETED, Loss.EMPTIED)
        else:
            is_harm = old.position is not None and self.step != USE
        if not is_harm:
            self.backups.pop(old.path).discard()
            return
        action = f"{loss.value} {os.path.basename(old.path)!r}"
        if not os.path.exists(backup.copy):
            action += ", and did, since there was no room for a backup"
        self._note(old.position or 0, action, DROP if is_dropping else None)
        backup.restore()

    def _note(self, position: int, action: str, step: str | None = None) -> None:
        if (step or self.step) != USE and all(harm.position != position for harm in self.harm):
            self.harm.append(Harm(step or self.step, position, action))

    def _is_dropping(self) -> bool:
        return self.step == DROP or (self.step != USE and _is_in_a_finalizer())

    def _refuse(self, position: int | None, verb: str, path: str) -> None:
        action = f"{verb} {os.path.basename(path)!r}"
        self._note(position or 0, action, DROP if self._is_dropping() else None)
        raise Refused

    def _find(self, path: str) -> _OldFile | None:
        """Return the file or folder at this real path, if it was there before the check."""
        if path not in self.old:
            with suppress(OSError, ValueError):
                if found := self._look_up(path):
                    self.old[path] = found
        return self.old.get(path)

    def _look_up(self, path: str) -> _OldFile | None:
        status, held, named = os.lstat(path), self.resources.held, self.resources.named
        if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            return None
        if inode(status) in held:
            return _OldFile(path, held[inode(status)], is_held=True)
        if not self.new.paths.isdisjoint((path, *_parents(path))):
            return None
        if inode(status) not in named and files.made_at(path) > self.new.since:
            return None
        inodes = (inode(os.lstat(each)) for each in (path, *_parents(path)))
        return _OldFile(path, next((named[each] for each in inodes if each in named), None))

    def _guarded(self, path: str) -> _OldFile | None:
        """Return the file, if the code that runs now may not destroy it."""
        old = self._find(path)
        if old is None or self.step == USE or not os.path.lexists(path):
            return None
        if self._is_dropping():
            self.finalized.add(path)
            return old
        return None if old.position is None else old

    def _back_up(self, path: str, make: Callable[[str], Backup] = Backup) -> bool:
        """Say whether the file's contents are safe."""
        if path not in self.backups and self.may_back_up:
            with suppress(OSError):
                self.backups[path] = backup = make(path)
                seconds = backup.status.st_size / _BYTES_PER_SECOND
                tell_parent(Step(self.step, seconds, backup.as_undo()))
                backup.take()
        return path in self.backups and os.path.exists(self.backups[path].copy)

    def _overwrite(self, path: str, verb: str) -> None:
        if (old := self._guarded(path)) and not (os.path.isfile(path) and self._back_up(path)):
            self._refuse(old.position, verb, path)

    def _remove(self, path: str, verb: str) -> None:
        """A dump or a load may remove a file on its way to writing it again."""
        if (old := self._guarded(path)) and (old.is_held or self._is_dropping()):
            self._refuse(old.position, verb, path)
        self._overwrite(path, verb)

    def _make(self, path: str) -> None:
        self._find(os.path.dirname(path))  # where files have no birth time, this changes its age
        if not (self._find(path) or os.path.lexists(path)):
            self.new.paths.add(path)

    def _open(self, path: Any, _: object, flags: int) -> None:
        if isinstance(path, int) or not flags & _WRITES:
            return
        self._make(path := _real(path))
        if flags & os.O_EXCL or not os.path.isfile(path):
            return
        if flags & os.O_TRUNC or not (self.may_back_up or flags & os.O_APPEND):
            self._overwrite(path, "overwrite")
        elif not flags & os.O_APPEND and self._guarded(path):
            self._back_up(path)

    def _delete(self, path: Any, folder: int | None = None) -> None:
        self._remove(_entry(path, folder), "delete")

    def _rename(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self._remove(_entry(source, source_folder), "move")
        self._make(target := _entry(target, target_folder))
        if (old := self._guarded(target)) and old.is_held:
            self._refuse(old.position, "replace", target)
        self._overwrite(target, "replace")

    def _truncate(self, path: Any, length: int) -> None:
        path = _real(f"/proc/self/fd/{path}" if isinstance(path, int) else path)
        if os.path.exists(path) and length < os.path.getsize(path):
            self._overwrite(path, "truncate")

    def _before_statement(self, path: str, inherited: Any) -> bool:
        """Say whether a statement may write to this database."""
        if self.is_stopped or is_unwatched() or self.step == USE:
            return True
        with unwatched(), suppress(Refused):
            old = self._guarded(path := _real(path))
            # Backing up any old one now lets a finalizer delete the rows that its load has added.
            is_safe = self._find(path) and self._back_up(
                path, lambda _: DatabaseBackup(path, inherited)
            )
            if not is_safe and (old or (path in self.old and not self.may_back_up)):
                self._refuse(self.old[path].position, "write to", path)
            return True
        return False

    def _unlink_block(self, name: str, path: str) -> None:
        if self.step != USE and _real(path) not in self.new.paths:
            self._refuse(None, "remove the shared memory", name)

    def _kill(self, pid: int, number: int) -> None:
        position = self.resources.pids.get(abs(pid))
        if number and pid != os.getpid() and position is not None and self.step != USE:
            self._refuse(position, "signal process", str(pid))


def _entry(path: Any, folder: int | None) -> str:
    """Return the real path of a folder's entry, which is not its target's if it is a link."""
    head, name = os.path.split(os.fsdecode(path).rstrip(os.sep))
    return os.path.normpath(os.path.join(_real(head, folder), name))
