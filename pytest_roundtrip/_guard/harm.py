"""In a child: refuse to destroy what the original owns, and notice what can't be refused."""

import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Final, NamedTuple

from .belongings import Belongings, inode
from .descriptors import LARGEST_COPIED

DUMP: Final = "dump"
USE: Final = "use"
DROP: Final = "dropping the copy"
_WRITES: Final = os.O_WRONLY | os.O_RDWR


class Harm(NamedTuple):
    step: str
    position: int  # of the recording's cell that holds or names what was harmed
    action: str


class Refused(BaseException):
    """Not an Exception, so that no hook swallows it and carries on."""


class HarmWatch:
    """An audit hook can't be removed, so this is only for a process that is about to end."""

    def __init__(
        self,
        find_belongings: Callable[[], Belongings],
        descriptors: dict[int, int],
        own_paths: frozenset[str] = frozenset(),
    ) -> None:
        self.find_belongings = find_belongings
        self.step, self.is_busy = USE, False
        self.harm: list[Harm] = []
        self.own_paths = set(own_paths)  # made, or written whole, by the dump or the copy
        self.backups: dict[str, tuple[bytes, int, bool]] = {}
        self.descriptors = {}
        for descriptor, position in descriptors.items():
            with suppress(OSError):
                self.descriptors[descriptor] = position, os.fstat(descriptor)
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.mkdir": self._make_folder,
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

        sys.addaudithook(audit)

    @cached_property
    def belongings(self) -> Belongings:
        return self.find_belongings()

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
                size = os.path.getsize(path)
                if size < len(contents) and not (size and may_shrink):
                    Path(path).write_bytes(contents)
                    self._note(position, f"truncate {os.path.basename(path)!r}")
        self.step, self.is_busy = step, False

    def _note(self, position: int, action: str) -> None:
        if self.step != USE and all(harm.position != position for harm in self.harm):
            self.harm.append(Harm(self.step, position, action))

    def _refuse(self, position: int | None, verb: str, path: Any) -> None:
        if position is not None and self.step != USE:
            self._note(position, f"{verb} {os.path.basename(os.fsdecode(path))!r}")
            raise Refused

    def _is_own(self, path: Any) -> bool:
        real = Path(os.path.realpath(os.fsdecode(path)))
        return any(str(each) in self.own_paths for each in (real, *real.parents))

    def _owner(
        self, path: Any, folder: int | None = None, or_inside: bool = False
    ) -> tuple[int | None, bool]:
        """Where the original holds or names it, and whether it holds it."""
        folder = None if folder == -1 else folder
        try:
            status = os.stat(path, dir_fd=folder)
            if folder is not None:
                path = os.path.join(f"/proc/self/fd/{folder}", os.fsdecode(path))
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                return None, False
            if inode(status) in self.belongings.held:
                return self.belongings.held[inode(status)], True
            if self._is_own(path):
                return None, False
            parents = Path(os.path.realpath(os.fsdecode(path))).parents if or_inside else ()
            inodes = (inode(status), *(inode(parent.stat()) for parent in parents))
        except (OSError, ValueError, TypeError):
            return None, False
        named = self.belongings.named
        return next((named[each] for each in inodes if each in named), None), False

    def _back_up(self, path: Any, position: int, may_shrink: bool) -> None:
        with suppress(OSError):
            if os.path.getsize(path) <= LARGEST_COPIED:
                real = os.path.realpath(os.fsdecode(path))
                self.backups.setdefault(real, (Path(real).read_bytes(), position, may_shrink))

    def _open(self, path: Any, _: object, flags: int) -> None:
        if (
            isinstance(path, int)
            or not flags & _WRITES
            or (flags & os.O_EXCL and os.path.exists(path))
        ):
            return
        position, is_held = self._owner(path)
        # A dump may save to a file that the object names. Only emptying it is damage.
        is_saving = self.step == DUMP and not is_held
        if position is not None:
            if flags & os.O_TRUNC and not is_saving:
                self._refuse(position, "truncate", path)
            if flags & os.O_TRUNC or not flags & os.O_APPEND:
                self._back_up(path, position, may_shrink=is_saving)
        if (flags & os.O_TRUNC or not os.path.exists(path)) and not os.path.isdir(path):
            self.own_paths.add(os.path.realpath(os.fsdecode(path)))

    def _make_folder(self, path: Any, *_: object) -> None:
        if not os.path.exists(path):
            self.own_paths.add(os.path.realpath(os.fsdecode(path)))

    def _delete(self, path: Any, folder: int | None = None) -> None:
        self._refuse(self._owner(path, folder, or_inside=True)[0], "delete", path)

    def _rename(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self._refuse(self._owner(source, source_folder)[0], "move", source)
        position, is_held = self._owner(target, target_folder)
        if is_held or self.step != DUMP:
            self._refuse(position, "replace", target)
        self.own_paths.add(os.path.realpath(os.fsdecode(target)))

    def _truncate(self, path: Any, length: int) -> None:
        if isinstance(path, int):
            path = f"/proc/self/fd/{path}"
        if os.path.exists(path) and length < os.path.getsize(path):
            self._refuse(self._owner(path)[0], "truncate", os.path.realpath(path))

    def _kill(self, pid: int, number: int) -> None:
        if number and pid != os.getpid():
            self._refuse(self.belongings.pids.get(pid), "signal process", str(pid))
