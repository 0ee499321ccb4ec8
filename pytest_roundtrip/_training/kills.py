"""Choose the moments at which a run is killed, and say what it was doing at each."""

from collections.abc import Iterator
from itertools import groupby
from typing import Final, NamedTuple

from .._text import clip
from . import names
from .options import MID_SAVE, RESTART
from .resumes import spread
from .timeline import Act, Moment, Timeline

MOST_KILLS: Final = 100


class Kill(NamedTuple):
    """One state of the folder, from the change that brought it about until the next."""

    change: Moment
    moment: Moment  # the last with that state
    serializer: str
    whole_size: int | None  # of the file that was being written, if it never got further

    @property
    def kind(self) -> tuple[object, ...]:
        return self.change.act, names.kind_of(self.change.name), self.serializer

    @property
    def doing(self) -> str:
        """Finishes the sentence "it is killed ..."."""
        change = self.change
        if change.act is Act.START:
            return "before it has written anything"
        name = clip(change.name, 120)
        if change.act is Act.RENAME and change.removed:
            return f"after renaming {clip(change.removed[0], 120)} to {name}"
        if self.whole_size is not None:
            return f"while writing {name}"
        return (
            f"after {'writing' if change.act in (Act.STEP, Act.CLOSE) else change.act.value} {name}"
        )

    def __str__(self) -> str:
        when = f" after step {self.moment.steps:,}," if self.moment.steps else ""
        if self.whole_size is None:
            return f"killed{when} {self.doing}"
        written = f"{self.change.size:,} of {self.whole_size:,} bytes"
        return f"killed{when} {self.doing}, with {written} written"


def of(timeline: Timeline) -> list[Kill]:
    """Return the kills to try, with a row of writes to one file cut to three."""
    logs = timeline.logs()

    def row_of(kill: Kill) -> object:
        change = kill.change
        opening = next((each for each in change.open if each.name == change.name), None)
        if change.act is Act.WRITE and change.name in logs:
            return change.name
        return opening if change.act is Act.WRITE and opening else change.number

    rows = groupby(_all(timeline, logs), row_of)
    return [kill for _, row in rows for kill in _thinned(list(row))]


def _all(timeline: Timeline, logs: set[str]) -> Iterator[Kill]:
    end = timeline.moments[-1]
    for _, group in groupby(timeline.moments, lambda moment: moment.key):
        change, *later = moments = list(group)
        if timeline.steps:
            is_between_saves = moments[-1] is end or any(m.act is Act.STEP for m in moments)
        else:
            is_between_saves = any({each.name for each in m.open} <= logs for m in moments)
        if change.act is Act.START and not (is_between_saves and timeline.steps):
            continue  # a restart from there is a run like the first
        opening = next((each for each in change.open if each.name == change.name), None)
        is_torn = opening and opening.size > change.size and change.name not in logs
        size = opening.size if opening and is_torn else None
        yield Kill(change, (later or moments)[-1], RESTART if is_between_saves else MID_SAVE, size)


def _thinned(row: list[Kill]) -> list[Kill]:
    """Keep the first, the last and one between, and the first that is followed by a step."""
    between_saves = [kill for kill in row if kill.serializer == RESTART][:1]
    kept = {kill.change.number: kill for kill in (*spread(row, 3), *between_saves)}
    return [kept[number] for number in sorted(kept)]


def at_most(kills: list[Kill], most: int) -> list[Kill]:
    """Return that many. One of each kind comes first, and then the last of each kind."""
    firsts, lasts = ({kill.kind: kill for kill in each} for each in (kills[::-1], kills))
    chosen: dict[int, Kill] = {}
    for group in (list(firsts.values())[::-1], list(lasts.values()), kills):
        left = [kill for kill in group if kill.change.number not in chosen]
        chosen |= {kill.change.number: kill for kill in spread(left, most - len(chosen))}
    return [chosen[number] for number in sorted(chosen)]
