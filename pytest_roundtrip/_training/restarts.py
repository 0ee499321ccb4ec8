"""`restarts`: restart the program from what a kill at each moment would leave in its folder."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

from .._errors import NothingToRunError, OptionError
from .._options.merge import Options
from .._text import plural
from . import checkpoints, engine, home, kills, names, restart_report
from .engine import Engine, Outcome, Start
from .judge import Judge, Judged, Verdict
from .kills import Kill
from .launch import Failure
from .options import RESTART, TrainingOptions
from .programs import CHECKPOINT, Command, Function, Program
from .restart_report import Tried
from .resumes import own_error
from .roles import Role


def check(given: Any, options: Options, own: TrainingOptions) -> Verdict:
    __tracebackhide__ = True
    with home.made() as at:
        program = _program(given, own, at.folder)
        with engine.started(program, options, own, at) as runs:
            # 1. The run without interruption, which gives every moment.
            if failure := runs.run_first().run.failure:
                raise _first_error(runs, failure)
            chosen = _to_try(runs)
            runs.require_something_to_compare()
            # 2. A restart from each.
            tried = list(_restarts(runs, chosen))
            # 3. A restart of the first restart that resumed.
            tried += _second_restart(runs, tried)
            # 4. Further runs, if the ends differ.
            judging = Judge(runs, list(dict.fromkeys(outcome for _, outcome in tried)))
            return restart_report.verdict(judging, list(_judged(judging, tried)))


def _program(given: Any, own: TrainingOptions, folder: str) -> Program:
    if not callable(given):
        command = Command.parse(given, own.resume, own.cwd, folder)
        if command.needs_a_checkpoint and not own.checkpoints:
            raise OptionError(
                f"resume: {CHECKPOINT} needs checkpoints=, a glob such as 'step-*.pt'"
            )
        if any(CHECKPOINT in word for word in command.arguments):
            raise OptionError(f"the first run has no {CHECKPOINT}, so move that option to resume=")
        if own.checkpoints and not command.needs_a_checkpoint:
            raise OptionError(
                f"checkpoints: a command gets one only through {CHECKPOINT} in resume="
            )
        return command
    if own.resume is not None or own.cwd is not None:
        raise OptionError(
            "resume= and cwd= are for a command; a function is called the same each time"
        )
    arguments = ("folder", "checkpoint") if own.checkpoints else ("folder",)
    try:
        inspect.signature(given).bind(*arguments)
    except TypeError as error:
        advice = "leave out checkpoints=" if own.checkpoints else "pass checkpoints= to give it one"
        raise OptionError(
            f"train is called as train({', '.join(arguments)}): {error}; {advice}"
        ) from None
    except ValueError:  # it has no signature
        pass
    return Function(given, bool(own.checkpoints))


def _first_error(runs: Engine, failure: Failure) -> BaseException:
    if not restart_report.has_crossed(runs.first):
        return own_error(failure)
    return OptionError(
        f"{failure.message}. {restart_report.about_the_temporary_folder(runs.program)}"
    )


def _to_try(runs: Engine) -> list[Kill]:
    timeline = runs.timeline
    if not (timeline.has_every_change or timeline.steps):
        raise NothingToRunError("restarts needs Linux's inotify, or the steps of a torch optimizer")
    if not timeline.has_every_change:
        runs.remark("without Linux's inotify, only the moments at optimizer steps were tried")
    if timeline.state.keys() <= {names.FOLDER}:
        raise OptionError(
            f"{runs.program.name} left its folder empty; make it save its checkpoints there"
        )
    pattern = runs.own.checkpoints
    if pattern and not checkpoints.matching(dict(timeline.edits), pattern):
        held = ", ".join(checkpoints.matching(timeline.state, "*")[:8])
        raise OptionError(f"checkpoints: nothing matches {pattern!r}; the folder holds {held}")
    if len(found := kills.of(timeline)) > kills.MOST_KILLS:
        left = len(found) - kills.MOST_KILLS
        runs.remark(f"{left:,} of {len(found):,} moments were left out, but no kind of them")
    return kills.at_most(found, kills.MOST_KILLS)


def _start(runs: Engine, parent: Outcome, kill: Kill) -> Start:
    timeline, pattern, moment = parent.run.timeline, runs.own.checkpoints, kill.moment
    assert timeline is not None
    newest = checkpoints.matching(timeline.state_at(moment), pattern)[-1:] if pattern else []
    state, name = partial(timeline.state_at, moment), f"a kill {kill.doing}"
    return Start(name, runs.own.ranks, state, next(iter(newest), None), parent, moment.steps)


def _restarts(runs: Engine, chosen: list[Kill]) -> Iterator[tuple[Kill, Outcome]]:
    """Yield each kill with its restart. Equal states share one."""
    known: dict[int, Outcome] = {}
    for number, kill in enumerate(chosen, 1):
        runs.options.on_progress(f"kill {number} of {len(chosen)}")
        if kill.moment.key not in known:
            known[kill.moment.key] = runs.run(_start(runs, runs.first, kill))
        yield kill, (outcome := known[kill.moment.key])
        if outcome.run.failure and outcome.run.failure.kind == "timeout":
            if left := len(chosen) - number:
                runs.remark(f"after a restart that hung, {plural(left, 'kill')} weren't tried")
            return


def _has_resumed(outcome: Outcome) -> bool:
    return not (outcome.run.failure or outcome.does_all_again)


def _second_restart(runs: Engine, tried: list[tuple[Kill, Outcome]]) -> list[tuple[Kill, Outcome]]:
    # One from between saves comes first, since it passes on no damage that a torn save has left.
    in_order = sorted(tried, key=lambda each: each[0].serializer != RESTART)
    resumed = [outcome for _, outcome in in_order if _has_resumed(outcome) and outcome.work]
    if not resumed or any(getattr(o.run.failure, "kind", "") == "timeout" for _, o in tried):
        return []
    runs.options.on_progress("a second restart")
    parent = runs.run_watched(resumed[0].start)
    assert parent.run.timeline is not None
    steps, closes = len(parent.steps[0]), parent.run.timeline.closes
    with_work_left = [
        kill
        for kill in ([] if parent.run.failure else kills.of(parent.run.timeline))
        if kill.serializer == RESTART
        and kill.change.number
        and (kill.moment.steps < steps if runs.has_steps else kill.moment.closes < closes)
    ]
    return [(kill, runs.run(_start(runs, parent, kill))) for kill in with_work_left[-1:]]


def _judged(judging: Judge, tried: list[tuple[Kill, Outcome]]) -> Iterator[Tried]:
    runs, has_resumed = judging.engine, False
    program = runs.program
    # Until a restart with such a flag works, there is no checkpoint, and so nothing to lose.
    may_fail = (
        isinstance(program, Command) and bool(program.resume) and not program.needs_a_checkpoint
    )
    # If the last restart between saves fails, that is why none resumes.
    between_saves = [outcome for kill, outcome in tried if kill.serializer == RESTART]
    is_explained = any(outcome.run.failure for outcome in between_saves[-1:])
    never_resumes = not (is_explained or any(_has_resumed(outcome) for _, outcome in tried))
    ended = [kill for kill, outcome in tried if not outcome.run.failure]
    for kill, outcome in tried:
        may_fail &= bool(outcome.run.failure)
        if may_fail and (ended or kill is not tried[-1][0]):
            judged = None
        elif outcome.does_all_again and (has_resumed or (never_resumes and kill is ended[-1])):
            judged = judging.starting_again(outcome)
            kill = kill if has_resumed else kill._replace(serializer=RESTART)
        else:
            judged = _of_its_end(judging, outcome, kill)
        yield Tried(kill, judged or Judged(outcome, []))
        has_resumed |= _has_resumed(outcome)


def _of_its_end(judging: Judge, outcome: Outcome, kill: Kill) -> Judged:
    changes = outcome.changes
    if outcome.does_all_again:
        outcome.loose = None
        if any(change.role > Role.NOTE for change in changes):
            changes = judging.beyond_chance(outcome)
    elif outcome.work == 0:
        changes = [
            each for each in changes if each.file or (each.role >= Role.ARRAY and each.is_in_both)
        ]
    return judging.of(outcome, changes, kill.serializer)
