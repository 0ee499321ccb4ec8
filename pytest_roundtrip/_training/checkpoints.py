"""Find the checkpoints in a run's timeline, each with the moment at which the run went on."""

import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from .._system import files
from .._system.real import os
from . import names
from .contents import State
from .timeline import Act, Moment, Timeline


class Checkpoint(NamedTuple):
    name: str
    label: str  # the name, with its number if it was written more than once
    moment: Moment
    all_names: Sequence[str] = ()  # if the moment's state holds later checkpoints
    kept: int = 0  # of those

    def state(self, timeline: Timeline) -> State:
        later = set(self.all_names[self.kept :])
        state = timeline.state_at(self.moment)
        if not later:
            return state
        return {
            path: entry
            for path, entry in state.items()
            if later.isdisjoint(accumulate(names.shown(path).split("/"), "{}/{}".format))
        }


@dataclass(eq=False)
class _Save:
    """One writing of a checkpoint."""

    name: str
    written: set[str] = field(default_factory=set)  # the files in it that are complete
    latest: Moment | None = None  # just before the next save began


def matching(state: Iterable[str], pattern: str) -> list[str]:
    """Return the names that match, in order, without those inside a folder that matches."""
    found = {names.outermost_match(names.shown(path), pattern) for path in state}
    return sorted(filter(None, found), key=files.natural_order)


def written(timeline: Timeline, pattern: str | None) -> list[Checkpoint]:
    """Return the checkpoints in order. Without a pattern, any name but a log's is one."""
    left_out = _logs_and_their_folders(timeline) if pattern is None else set()
    if not (timeline.has_every_change or timeline.steps):
        return _in_the_final_folder(timeline, pattern or "*")
    found = sorted(_Search(timeline, pattern or "*", left_out).run(), key=_order)
    # A numbered folder that gains files later was still being written.
    kinds = Counter(map(names.kind_of, dict(found)))
    numbered = (each for each in found if kinds[names.kind_of(each[0])] > 1)
    last = {name: moment for name, moment in numbered if _is_folder(name, timeline)}
    found = [(name, moment) for name, moment in found if last.get(name, moment) is moment]
    counts, so_far = Counter(name for name, _ in found), Counter[str]()
    checkpoints = []
    for name, moment in found:
        so_far[name] += 1
        label = name if counts[name] == 1 else f"{name} (save {so_far[name]})"
        checkpoints.append(Checkpoint(name, label, moment))
    return checkpoints


def _logs_and_their_folders(timeline: Timeline) -> set[str]:
    logs, entries = timeline.logs(), {names.shown(p): e for p, e in timeline.edits if e is not None}
    folders = {name for name, entry in entries.items() if stat.S_ISDIR(entry.mode)}
    with_more = {name.partition("/")[0] for name in entries.keys() - folders - logs}
    only_logs = {name.partition("/")[0] for name in logs} - with_more
    return logs | {name for name in folders if name.partition("/")[0] in only_logs}


def _order(found: tuple[str, Moment]) -> tuple[int, str]:
    return found[1].number, files.natural_order(found[0])


def _is_folder(name: str, timeline: Timeline) -> bool:
    entry = timeline.state.get(os.path.join(names.FOLDER, *name.split("/")))
    return entry is not None and stat.S_ISDIR(entry.mode)


def _in_the_final_folder(timeline: Timeline, pattern: str) -> list[Checkpoint]:
    found, end = matching(timeline.state, pattern), timeline.moments[-1]
    return [Checkpoint(name, name, end, found, at + 1) for at, name in enumerate(found)]


class _Search:
    def __init__(self, timeline: Timeline, pattern: str, left_out: set[str]) -> None:
        self.moments, self.pattern, self.left_out = timeline.moments, pattern, left_out
        self.saves: dict[str, _Save] = {}  # that no step has followed yet
        self.unfollowed: list[_Save] = []  # and no other save either
        self.appended_within_a_save = timeline.appended - timeline.logs()
        self.leading = self._kinds_that_lead_a_save()

    def _checkpoint_of(self, name: str) -> str | None:
        return None if name in self.left_out else names.outermost_match(name, self.pattern)

    def _kinds_that_lead_a_save(self) -> set[str]:
        """Return those of the side files that come before the first save and not after the last."""
        changes = [name for moment in self.moments for name in moment.changed]
        saves = [at for at, name in enumerate(changes) if self._checkpoint_of(name)] or [0]
        before, after = changes[: saves[0]], changes[saves[-1] + 1 :]
        return set(map(names.kind_of, before)) - set(map(names.kind_of, after))

    def run(self) -> Iterator[tuple[str, Moment]]:
        for before, moment in zip(self.moments, self.moments[1:], strict=False):
            yield from self._take_in(before, moment)
            if moment.act is Act.STEP:
                unfinished = {self._checkpoint_of(each.name) for each in moment.open}
                for name in [name for name in self.saves if name not in unfinished]:
                    yield self.saves.pop(name).name, moment
        end = self.moments[-1]
        yield from ((save.name, save.latest or end) for save in self.saves.values())

    def _take_in(self, before: Moment, moment: Moment) -> Iterator[tuple[str, Moment]]:
        """Yield the saves that this moment destroys before any step has followed them."""
        was_open = {each.name for each in before.open}
        for name in moment.removed:
            if save := self.saves.get(self._checkpoint_of(name) or ""):
                is_temporary = moment.act is Act.RENAME or name != save.name
                if name == save.name:
                    del self.saves[name]
                if not is_temporary:
                    yield name, save.latest or before
                save.written.discard(name)
        for name in moment.changed:
            checkpoint = self._checkpoint_of(name)
            save = self.saves.get(checkpoint or "")
            is_continued = name in was_open or name in self.appended_within_a_save
            if save and name in save.written and not is_continued:
                yield self.saves.pop(save.name).name, save.latest or before
                save = None
            if (checkpoint and not save) or (
                not checkpoint and names.kind_of(name) in self.leading
            ):
                self._end_saves(before, {self._checkpoint_of(each) for each in was_open})
            if checkpoint and not save:
                self.saves[checkpoint] = save = _Save(checkpoint)
                self.unfollowed.append(save)
            if save:
                save.latest = None
                if save not in self.unfollowed:
                    self.unfollowed.append(save)
                if moment.size or name != moment.name:  # an empty file may only be reserved
                    save.written.add(name)

    def _end_saves(self, before: Moment, unfinished: set[str | None]) -> None:
        for save in self.unfollowed:
            save.latest = None if save.name in unfinished else before
        self.unfollowed = [save for save in self.unfollowed if save.latest is None]
