"""In a child: refuse to destroy what the original owns, and notice what can't be refused."""

import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._system import files
from .._system.descriptors import LARGEST_COPIED
from .._system.real import os, time
from .owned import OwnedResources, inode
from .steps import DUMP, USE

_WRITES: Final = os.O_WRONLY | os.O_RDWR


class Harm(NamedTuple):
    step: str
    position: int  # of the recording's cell that holds or names what was harmed
    action: str


class _Owner(NamedTuple):
    position: int
    path: str
    how: str  # "held" open, "named" by a path, or "inside" a folder that is named


def _real(path: Any) -> str:
    return os.path.realpath(os.fsdecode(path))


def _parents(path: Any) -> Iterator[str]:
    path = _real(path)
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


class Refused(BaseException):
    """Not an Exception, so that no hook swallows it and carries on."""


class HarmWatch:
    """Watches a process's file calls and signals. It is for children, as an audit hook stays."""

    def __init__(
        self,
        resources: OwnedResources,
        descriptors: dict[int, int],
        own_paths: frozenset[str] = frozenset(),
    ) -> None:
        self.resources = resources
        self.step, self.is_busy = USE, False
        self.harm: list[Harm] = []
        self.own_paths = set(own_paths)  # made by the dump or the copy
        self.older: set[str] = set()  # there before the check, though a hook has touched them
        self.started = time.time_ns()
        self.backups: dict[str, tuple[bytes, int, bool]] = {}
        self.too_large: dict[str, int] = {}  # to back up, so that harm to them is only reported
        self.descriptors = {}
        for descriptor, position in descriptors.items():
            with suppress(OSError):
                self.descriptors[descriptor] = position, os.fstat(descriptor)
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.mkdir": self._make,
            "sqlite3.connect": self._make,
            "os.remove": self._delete,
            "os.rmdir": self._delete,
            "shutil.rmtree": self._delete,
            "os.rename": self._rename,
            "os.truncate": self._truncate,
            "os.kill": self._kill,
            "os.killpg": self._kill,
        }

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers and not self.is_busy:
                self.is_busy = True
                try:
                    handlers[event](*args)
                finally:
                    self.is_busy = False

        if any(resources):  # each call of `id` runs it, which slows dill by a fifth
            sys.addaudithook(audit)
            for _, runtime in _libraries.runtimes():
                runtime.audit_saves()

    def enter(self, step: str) -> None:
        """End the last step. Closing and shortening raise no audit event, so they show only now."""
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
        self.is_busy = True
        while self.backups:
            path, (contents, position, may_shrink) = self.backups.popitem()
            with suppress(OSError):
                size = os.path.getsize(path) if os.path.exists(path) else -1
                if size < len(contents) and not (may_shrink and self._is_rewritten(path, contents)):
                    files.write(path, contents)
                    verb = "delete" if size < 0 else "truncate"
                    self._note(position, f"{verb} {os.path.basename(path)!r}")
                if path not in self.older:  # a save may have put a new file in its place
                    self.resources.named[inode(os.stat(path))] = position
        while self.too_large:
            path, position = self.too_large.popitem()
            if not (os.path.exists(path) and os.path.getsize(path)):
                self._note(position, f"empty {os.path.basename(path)!r}, too large to restore")
        self.step, self.is_busy = step, False

    def stop(self) -> None:
        self.is_busy = True

    def _is_rewritten(self, path: str, before: bytes) -> bool:
        """Outside a dump, the mere start of what a file held means that it was begun anew."""
        after = files.read(path) if os.path.exists(path) else b""
        return bool(after) and (self.step in (DUMP, USE) or not before.startswith(after))

    def _note(self, position: int, action: str) -> None:
        if self.step != USE and all(harm.position != position for harm in self.harm):
            self.harm.append(Harm(self.step, position, action))

    def _refuse(self, position: int | None, verb: str, path: Any) -> None:
        if position is not None and self.step != USE:
            self._note(position, f"{verb} {os.path.basename(os.fsdecode(path))!r}")
            raise Refused

    def _is_own(self, path: Any) -> bool:
        return not self.own_paths.isdisjoint((_real(path), *_parents(path)))

    def _owner(self, path: Any, folder: int | None = None) -> _Owner | None:
        try:
            if folder not in (None, -1):
                path = os.path.join(f"/proc/self/fd/{folder}", os.fsdecode(path))
            status = os.stat(path)
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                return None
            held, named, _ = self.resources
            if inode(status) in held:
                return _Owner(held[inode(status)], _real(path), "held")
            if self._is_own(path):
                return None
            if inode(status) in named:
                return _Owner(named[inode(status)], _real(path), "named")
            # Native code makes files without an audit event.
            if status.st_ctime_ns > self.started and _real(path) not in self.older:
                return None
            above = (inode(os.stat(parent)) for parent in _parents(path))
            position = next((named[each] for each in above if each in named), None)
        except (OSError, ValueError, TypeError):
            return None
        if position is None:
            return None
        self.older.add(_real(path))
        return _Owner(position, _real(path), "inside")

    def _back_up(self, owner: _Owner, may_shrink: bool) -> bool:
        with suppress(OSError):
            if os.path.getsize(owner.path) <= LARGEST_COPIED:
                backup = files.read(owner.path), owner.position, may_shrink
                self.backups.setdefault(owner.path, backup)
                return True
        return False

    def _overwrite(self, owner: _Owner | None, verb: str) -> None:
        """A dump may save to a file that the object names, and any hook to one in its folder.

        Only leaving such a file empty, missing or begun anew is damage.
        """
        if owner and (owner.how == "inside" or (owner.how == "named" and self.step == DUMP)):
            if not self._back_up(owner, may_shrink=True):
                self.too_large[owner.path] = owner.position
        elif owner:
            self._refuse(owner.position, verb, owner.path)

    def _remove(self, owner: _Owner | None, verb: str) -> None:
        """A save may remove a file on its way to writing it again."""
        is_saving = owner and self.step == DUMP and owner.how != "held"
        if owner and not (is_saving and self._back_up(owner, may_shrink=True)):
            self._refuse(owner.position, verb, owner.path)

    def _open(self, path: Any, _: object, flags: int) -> None:
        if isinstance(path, int) or not flags & _WRITES:
            return
        if not os.path.exists(path):
            if _real(path) not in self.backups:
                self.own_paths.add(_real(path))
        elif not flags & os.O_EXCL and (owner := self._owner(path)):
            if flags & os.O_TRUNC:
                self._overwrite(owner, "truncate")
            elif not flags & os.O_APPEND:
                self._back_up(owner, may_shrink=self.step == DUMP or owner.how == "inside")

    def _make(self, path: Any, *_: object) -> None:
        if not os.path.exists(path):
            self.own_paths.add(_real(path))

    def _delete(self, path: Any, folder: int | None = None) -> None:
        self._remove(self._owner(path, folder), "delete")

    def _rename(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self._remove(self._owner(source, source_folder), "move")
        if owner := self._owner(target, target_folder):
            self._overwrite(owner, "replace")
        elif _real(target) not in self.backups:
            self.own_paths.add(_real(target))

    def _truncate(self, path: Any, length: int) -> None:
        if isinstance(path, int):
            path = f"/proc/self/fd/{path}"
        if os.path.exists(path) and length < os.path.getsize(path):
            self._overwrite(self._owner(path), "truncate")

    def _kill(self, pid: int, number: int) -> None:
        if number and pid != os.getpid():
            self._refuse(self.resources.pids.get(abs(pid)), "signal process", str(pid))
