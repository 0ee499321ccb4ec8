"""A process that holds the first run's ending and files, and compares each later run's with them.

So the test's process imports no array library for this, and loads none of the program's files.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._attempt import attempt
from .._ignore import Ignore
from .._snapshot.elements import Tolerance
from .._snapshot.model import Snapshot, is_node
from .._snapshot.places import Place, unmatched
from .._snapshot.recorder import Recorder
from .._system import files
from .._system.channel import Channel
from .._system.child import Step
from .._system.real import os, pickle
from .._text import describe_error, plural
from . import compare_results, contents, endings, names, packages
from .compare_results import ResultChange
from .contents import Piece
from .endings import RESULT, Ending
from .roles import Role

_MOST_KEPT: Final = 2000  # of each role, for one run
_NOTHING: Final = Ending(Snapshot([(0,), None], starts=[1]), {RESULT: Role.PLAIN}, set())


class FirstFile(NamedTuple):
    """One that the first run left."""

    name: str
    size: int
    pieces: tuple[Piece, ...]


class Request(NamedTuple):
    endings: list[str | None]  # by rank, the file of each; empty if they aren't to be compared
    differing: list[FirstFile]  # whose bytes the folder doesn't have
    new: list[str]  # the files in the folder that the first run lacks


class Compared(NamedTuple):
    changes: list[ResultChange]
    unread: list[str]  # files that differ, and that no library could read
    remarks: list[str]
    unused_ignores: frozenset[str]


class FindReadable(NamedTuple):
    """Asks whether any of these holds an array or a float."""

    candidates: list[FirstFile]


@dataclass(frozen=True)
class ComparerJob:
    first: list[str | None]
    folder: str
    pack: str
    scratch: str
    ignore: tuple[str, ...]
    tolerance: Tolerance
    max_objects: int
    is_exact: bool

    def run(self, _: list[int], channel: Channel) -> None:
        warnings.simplefilter("ignore")
        comparer = _Comparer(self)
        while True:
            request = channel.receive()
            channel.send(Step("comparing the runs"))
            if isinstance(request, FindReadable):
                read = map(comparer.first_file, request.candidates)
                channel.send([any(ending and ending.roles for ending in read)])
            else:
                channel.send(comparer.answer(request))


class _Comparer:
    def __init__(self, job: ComparerJob) -> None:
        self.job, self.ignore = job, Ignore(job.ignore)
        self.first = _read_endings(job.first)
        self.formats = _libraries.load("file_formats")
        self.unpickler = self.formats.unpickler_of(_is_installed)
        self.first_file = lru_cache(8)(self._first_file)
        self.unused = frozenset(job.ignore)
        for snapshot in (ending.snapshot for ending in self.first):
            keys = {cell for cell in snapshot.cells if type(cell) is str}
            self.unused = _unmatched(snapshot, self.unused - keys - {"optimizer"})

    def answer(self, request: Request) -> Compared:
        changes, unread, stand_ins = list(self._of_endings(request)), [], dict[str, Any]()
        for file in request.differing:
            if (ending := self.first_file(file)) is None:
                unread.append(file.name)
            else:
                changes += self._of_file(file.name, ending, request.new, stand_ins)
        remarks = [
            f"rank {rank}'s shards were compared alone, as not all ranks return theirs"
            for rank, ending in enumerate(self.first)
            if ending.shards.keys() - ending.wholes.keys()
        ]
        return Compared(_capped(changes), unread, remarks, self.unused - self.ignore.used)

    def _of_endings(self, request: Request) -> Iterator[ResultChange]:
        """On another number of ranks, only rank 0 has a match."""
        theirs = _read_endings(request.endings)
        is_alike = len(theirs) == len(self.first)
        for rank, pair in enumerate(
            zip(self.first, theirs if is_alike else theirs[:1], strict=False)
        ):
            for change in compare_results.of_results(*pair, self.ignore, self.job.tolerance):
                if change.is_split_by_rank and not is_alike:
                    message = f"{change.message}; it is split another way on these ranks"
                    change = change._replace(message=message, role=Role.NOTE)
                yield change._replace(rank=rank)

    def _first_file(self, file: FirstFile) -> Ending | None:
        contents.write(self.job.pack, file.size, list(file.pieces), self.job.scratch)
        try:
            ending = self._read(self.job.scratch)
        finally:
            os.unlink(self.job.scratch)
        return ending if isinstance(ending, Ending) else None

    def _read(self, path: str) -> Ending | str:
        """Return what the file holds, or why it can't be read."""
        if not os.path.isfile(path):
            return "it is missing"
        if not (size := os.path.getsize(path)):
            return "it is left empty"
        read, error = attempt(self.formats.reader_of, path)
        loaded, error = attempt(read, path, self.unpickler) if read else (None, error)
        if read is None or error is not None:
            why = f": {describe_error(error)}" if error else ""
            return f"it is left broken, with {plural(size, 'byte')}{why}"
        return endings.of_file(loaded, Recorder(self.job.max_objects))

    def _of_file(
        self, name: str, first: Ending, new: Sequence[str], stand_ins: dict[str, Any]
    ) -> list[ResultChange]:
        place = Place(name, trail=((), f"[{name!r}]"))
        own = self._read(os.path.join(self.job.folder, name))
        if isinstance(own, str):
            found = [ResultChange(place, own, Role.ARRAY, is_in_both=False)]
        else:
            found = [each for each in self._between(first, own, place) if each.is_in_both]
        if any(change.role >= Role.ARRAY for change in found):
            suffix, kind = os.path.splitext(name)[1], names.kind_of(name)
            for other in sorted(
                new, key=lambda n: (names.kind_of(n) != kind, not n.endswith(suffix))
            ):
                if other not in stand_ins:
                    stand_ins[other] = self._read(os.path.join(self.job.folder, other))
                if (changes := self._as_stand_in(first, stand_ins[other], place)) is not None:
                    found = changes
                    break
        return [change._replace(file=name) for change in found]

    def _between(self, first: Ending, second: Ending, place: Place) -> list[ResultChange]:
        ignore = Ignore(self.ignore.names)
        found = compare_results.of_files(first, second, place, ignore, self.job.tolerance)
        self.ignore.used |= ignore.used
        counted = (each for each in found if each.role > Role.NOTE)
        return [each for each in counted if self.job.is_exact or not each.is_in_both]

    def _as_stand_in(
        self, first: Ending, other: Ending | str, place: Place
    ) -> list[ResultChange] | None:
        """Return its other differences, if it has the same keys and arrays."""
        if isinstance(other, str) or _keys(first.snapshot) != _keys(other.snapshot):
            return None
        found = self._between(first, other, place)
        is_alike = all(each.role < Role.ARRAY for each in found)
        return [each for each in found if each.is_in_both] if is_alike else None


def _is_installed(module: str) -> bool:
    """Importing any other could run a script."""
    package = module.partition(".")[0]
    is_pythons = package in {*sys.stdlib_module_names, "__builtin__", "copy_reg"} - {"__main__"}
    return is_pythons or packages.installed_at(package, tuple(sys.path)) is not None


def _keys(snapshot: Snapshot) -> object:
    """Return the class of what a file holds, and the names of its parts."""
    if not is_node(cell := snapshot.cells[RESULT]):
        return type(cell)
    children, name = snapshot.children(cell[0]), snapshot.forms[cell[0]].type_name
    keys = children[: len(children) // 2] if name == "dict" else ()
    return name, {key for key in keys if not is_node(key)}


def _unmatched(snapshot: Snapshot, entries: frozenset[str]) -> frozenset[str]:
    """The result is the first item of the snapshot's root."""
    spelt = {each.replace("result", "result[0]", 1): each for each in entries}
    return frozenset(map(spelt.__getitem__, unmatched(snapshot, spelt))) if entries else entries


def _read_endings(paths: list[str | None]) -> list[Ending]:
    """Return each rank's, with each sharded tensor made whole from all ranks' shares."""
    found: list[Ending] = [pickle.loads(files.read(p)) if p else _NOTHING for p in paths]
    by_steps = [dict(ending.shards.values()) for ending in found]
    for ending in found:
        for node, (at, own) in ending.shards.items():
            shards = [*(other[at] for other in by_steps if at in other), own]
            if whole := _libraries.load("torch.resuming").joined(shards):
                ending.wholes[node] = whole
    return found


def _capped(changes: list[ResultChange]) -> list[ResultChange]:
    counts, kept = Counter[Role](), []
    for change in changes:
        counts[change.role] += 1
        if counts[change.role] <= _MOST_KEPT:
            kept.append(change)
        elif counts[change.role] == _MOST_KEPT + 1:
            more = sum(each.role is change.role for each in changes) - _MOST_KEPT - 1
            role = Role.ARRAY if change.role is Role.PLAIN else change.role  # none can be excused
            kept.append(change._replace(message=f"{change.message}; and {more:,} more", role=role))
    return kept
