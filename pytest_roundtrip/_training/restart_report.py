"""Tell the kills that a program doesn't survive by their causes, and say how to save safely."""

import errno
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Final, NamedTuple

from .._report.findings import Finding
from .._system.real import os
from .._text import plural
from . import judge, names
from .engine import Outcome
from .judge import STARTS_AGAIN, Judge, Judged, Verdict
from .kills import Kill
from .options import MID_SAVE, RESTART
from .programs import Command, Program
from .timeline import Act, Timeline

_RESULTS: Final = {"load": "raises", "crash": "crashes", "timeout": "hangs"}
_OVERWRITES: Final = (
    "It overwrites {name} in place. Write to another name in the same folder, and then "
    "os.replace it."
)
_DELETES_FIRST: Final = (
    "It deletes {name} before the new one is in place. Let os.replace do both at once."
)
_UNFINISHED_FOLDER: Final = (
    "It meets {name} before that is complete. Write it under a name that a restart doesn't look "
    "for and then rename it, or have a restart pass over and replace any that lacks its last file."
)
_UNFINISHED_FILE: Final = (
    "It meets {name} before that is complete. Write to a name that a restart doesn't look for, "
    "in the same folder, and then os.replace it."
)
_IN_PIECES: Final = (
    "A save takes several changes, and a restart meets only some of them. Put all of it in one "
    "file, or write the new files under new names and switch to them last, with one os.replace."
)
_BEFORE_THE_REST: Final = (
    "The checkpoint is saved first, so a restart never writes that file again. Write it before the "
    "checkpoint, through another name and os.replace."
)


class Tried(NamedTuple):
    kill: Kill
    judged: Judged


class _Cause(NamedTuple):
    origin: Kill  # the change after which restarts began to fail
    tried: list[Tried]

    @property
    def shown(self) -> Tried:
        return next((each for each in self.tried if each.kill.serializer == RESTART), self.tried[0])


def has_crossed(outcome: Outcome) -> bool:
    failure = outcome.run.failure
    return bool(outcome.run.crossed and failure and os.strerror(errno.EXDEV) in failure.message)


def about_the_temporary_folder(program: Program) -> str:
    remedy = (
        "Put TMPDIR={folder} before the command"
        if isinstance(program, Command)
        else "Set tempfile.tempdir to the folder"
    )
    return (
        "The temporary folder counts as another file system, as it is on a cluster, so shutil.move "
        f"from there copies, and os.rename fails. {remedy}, here and in the real job."
    )


def _symptom(judged: Judged) -> tuple[object, ...]:
    fault, failure = judged.faults[0], judged.outcome.run.failure
    if failure:
        return fault.kind, failure.error and failure.error.classes[0][1:]
    return fault.kind, names.kind_of(re.sub(r"\[.*", "", judged.headline))


def _causes(tried: list[Tried]) -> list[_Cause]:
    """Group by the symptom, if that shows between saves too, or else by the save behind it."""
    lasting = {_symptom(j) for kill, j in tried if j.faults and kill.serializer == RESTART}
    causes: dict[object, _Cause] = {}
    origin = None
    for each in tried:
        if not each.judged.faults or _symptom(each.judged) in lasting:
            origin = None
        if each.judged.faults:
            key: object = (symptom := _symptom(each.judged))
            if symptom not in lasting:
                origin = origin or each.kill
                is_anew = STARTS_AGAIN in each.judged.headline
                key = symptom[0], is_anew, names.kind_of(origin.change.name.partition("/")[0])
            causes.setdefault(key, _Cause(origin or each.kill, [])).tried.append(each)
    return sorted(causes.values(), key=lambda cause: cause.shown.kill.serializer != RESTART)


def _findings(judging: Judge, cause: _Cause) -> Iterator[Finding]:
    kill, judged = cause.shown
    is_second = judged.outcome.start.parent is not judging.engine.first
    when = f"in a restart, {kill}" if is_second else str(kill)
    if _follows_a_move(judging.engine.first, cause):
        when += ", on its way from the temporary folder, which counts as another file system"
    if cause.origin.change.name not in when and kill.serializer == MID_SAVE:
        when += f" (first {cause.origin.doing})"
    more = f"; and {plural(len(cause.tried) - 1, 'more moment')}" if cause.tried[1:] else ""
    for number, fault in enumerate(judged.faults):
        is_one_ranks = fault.change and not fault.change.file and judged.outcome.run.size > 1
        text = fault.text
        if fault.change and is_one_ranks:
            text += f" (on rank {fault.change.rank})"
        message = text if number else f"{when}: {text}{more}"
        finding = judging.finding(fault, kill.serializer, message)
        is_about_the_save = fault.change is None and kill.serializer == MID_SAVE
        yield replace(finding, path=kill.change.name) if is_about_the_save else finding


def _follows_a_move(first: Outcome, cause: _Cause) -> bool:
    moved = (path.replace(os.sep, "/") for path in first.run.crossed)
    is_target = any(path.endswith(f"/{cause.origin.change.name}") for path in moved)
    return is_target and cause.shown.kill.serializer == MID_SAVE


def _advice(judging: Judge, cause: _Cause) -> Iterator[str]:
    (kill, judged), runs = cause.shown, judging.engine
    if _follows_a_move(runs.first, cause) or has_crossed(judged.outcome):
        yield about_the_temporary_folder(runs.program)
    elif kill.serializer == MID_SAVE:
        yield _how_to_save(runs.timeline, cause)
    if kill.serializer == RESTART and not judged.outcome.run.failure:
        yield from judged.advice


def _how_to_save(timeline: Timeline, cause: _Cause) -> str:
    change, fault = cause.origin.change, cause.shown.judged.faults[0]
    top = change.name.partition("/")[0]
    if fault.change and fault.change.file and not fault.change.is_in_both:
        return _BEFORE_THE_REST
    if change.act is Act.DELETE:
        return _DELETES_FIRST.format(name=change.name)
    if change.act is Act.WRITE and cause.origin.whole_size is not None:
        if sum(each.name == change.name for each in timeline.openings) > 1:
            return _OVERWRITES.format(name=change.name)
        advice = _UNFINISHED_FILE if top == change.name else _UNFINISHED_FOLDER
        return advice.format(name=_unit(change.name))
    is_folder = any(
        name.startswith(f"{change.name}/") for m in timeline.moments for name in m.changed
    )
    return _UNFINISHED_FOLDER.format(name=change.name) if is_folder else _IN_PIECES


def _unit(name: str) -> str:
    """Return the numbered folder that the file lies in, or else the file."""
    parts = name.split("/")
    numbered = [at for at, part in enumerate(parts[:-1]) if names.kind_of(part) != part]
    return "/".join(parts[: numbered[-1] + 1]) if numbered else name


def _title(name: str, failing: list[_Cause], total: int) -> str:
    count, (kill, judged) = sum(len(cause.tried) for cause in failing), failing[0].shown
    start = f"{name} doesn't survive {count:,} of {plural(total, 'kill')}"
    if failure := judged.outcome.run.failure:
        result = "exits with an error" if failure.is_exit else _RESULTS[failure.kind]
        return f"{start}: a restart {result} if it is killed {kill.doing}"
    return f"{start}: if it is killed {kill.doing}, {judged.headline}"


def verdict(judging: Judge, tried: list[Tried]) -> Verdict:
    failing, findings, accepted = list[_Cause](), list[Finding](), list[Finding]()
    for cause in _causes(tried):
        found, known = judging.split(cause.shown.judged, list(_findings(judging, cause)))
        failing += [cause] if found else []
        findings += judge.a_few(found, has_cause=True) if found else []
        accepted += known[:1] if cause.shown.judged.has_cause else known
    survived = [kill.serializer for kill, judged in tried if not judged.faults]
    passed: dict[str, str] = {
        RESTART: f"{plural(survived.count(RESTART), 'moment')} between saves",
        MID_SAVE: f"{plural(survived.count(MID_SAVE), 'moment')} during saves",
    }
    if not failing:
        return judging.verdict(accepted, None, [])._replace(passed=passed)
    title = _title(judging.engine.program.name, failing, len(tried))
    lines = list(dict.fromkeys(line for cause in failing for line in _advice(judging, cause)))
    outcomes = [each.judged.outcome for each in tried]
    lines += judging.closing_lines([j for cause in failing for _, j in cause.tried], outcomes)
    if failure := failing[0].shown.judged.outcome.run.failure:
        lines += judge.output_of(failure)
    return judging.verdict(findings + accepted, title, lines)._replace(passed=passed)
