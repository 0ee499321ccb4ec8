"""Find the checkpoints in a run's timeline, each with the moment at which the run went on."""

import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._system import files
from . import names
from .contents import State
from .timeline import Act, Moment, Timeline


class Checkpoint(NamedTuple):
    name: str
    label: str  # the name, with its number if it was written more than once
    moment: Moment
    without: frozenset[str] = frozenset()  # later checkpoints that the moment's state holds

    def state(self, timeline: Timeline) -> State:
        def is_later(name: str) -> bool:
            return any(f"{name}/".startswith(f"{each}/") for each in self.without)

        state = timeline.state_at(self.moment)
        return {path: entry for path, entry in state.items() if not is_later(names.shown(path))}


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
    left_out = timeline.logs() if pattern is None else set()
    if not (timeline.has_every_change or timeline.steps):
        return _in_the_final_folder(timeline, pattern or "*")
    found = sorted(_Search(timeline, pattern or "*", left_out).run(), key=_order)
    # A numbered folder that gains files later was still being written.
    last = {name: moment for name, moment in found if _is_one_of_many(name, timeline, found)}
    found = [(name, moment) for name, moment in found if last.get(name, moment) is moment]
    counts, so_far = Counter(name for name, _ in found), Counter[str]()
    checkpoints = []
    for name, moment in found:
        so_far[name] += 1
        label = name if counts[name] == 1 else f"{name} (save {so_far[name]})"
        checkpoints.append(Checkpoint(name, label, moment))
    return checkpoints


def _order(found: tuple[str, Moment]) -> tuple[int, str]:
    return found[1].number, files.natural_order(found[0])


def _is_one_of_many(name: str, timeline: Timeline, found: list[tuple[str, Moment]]) -> bool:
    entry = timeline.state.get(f"{names.FOLDER}/{name}")
    kind, is_folder = names.kind_of(name), entry is not None and stat.S_ISDIR(entry.mode)
    return is_folder and any(other != name and names.kind_of(other) == kind for other, _ in found)


def _in_the_final_folder(timeline: Timeline, pattern: str) -> list[Checkpoint]:
    found, end = matching(timeline.state, pattern), timeline.moments[-1]
    return [Checkpoint(n, n, end, frozenset(found[at + 1 :])) for at, n in enumerate(found)]


class _Search:
    def __init__(self, timeline: Timeline, pattern: str, left_out: set[str]) -> None:
        self.moments, self.pattern, self.left_out = timeline.moments, pattern, left_out
        self.saves: dict[str, _Save] = {}  # that no step has followed yet
        self.unfollowed: list[_Save] = []  # and no other save either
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
            if save and name in save.written and name not in was_open:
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
