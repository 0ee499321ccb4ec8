"""`resumes`: run the program without a break, and then from each of its checkpoints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from typing import Any, Final, TypeVar

from .._errors import OptionError
from .._options.merge import Options
from .._report.findings import Cause, Detail, Finding
from .._system.raised import OtherProcessError
from .._text import clip, plural
from . import checkpoints, engine, home, judge, names
from .checkpoints import Checkpoint
from .engine import Engine, Outcome, Start
from .judge import Judge, Judged, Verdict
from .launch import Failure
from .options import RESUME, TrainingOptions
from .programs import Function

T = TypeVar("T")
MOST_RESUMED: Final = 100
_MOST_LISTED: Final = 8


def check(train: Any, options: Options, own: TrainingOptions) -> Verdict:
    __tracebackhide__ = True
    if not callable(train):
        raise OptionError(f"resumes() takes a function train(folder, checkpoint); got {train!r}")
    with home.made() as at, engine.started(Function(train, True), options, own, at) as runs:
        # 1. The run without interruption.
        if failure := runs.run_first().run.failure:
            return _unfinished(runs, failure)
        # 2. Its checkpoints.
        chosen = _to_resume(runs)
        runs.require_something_to_compare()
        # 3 and 4. A run from each, and from the first checkpoint that a resumed run writes.
        outcomes = list(_resumed_runs(runs, chosen))
        if own.checkpoints is None:
            _require_only_checkpoints(outcomes)
        # 5. Further runs, if the ends differ.
        return _verdict(Judge(runs, outcomes), outcomes)


def own_error(failure: Failure) -> BaseException:
    """Return the first run's error, which is the test's own."""
    output = f"\nThe run printed:\n{failure.output}" if failure.output.strip() else ""
    if failure.error is None or failure.is_exit:
        return RuntimeError(f"{failure.message}{output}")
    error: BaseException = failure.error.rebuild()
    error.__cause__ = OtherProcessError(f"{failure.message}\n{failure.error.traceback}{output}")
    return error


def _unfinished(runs: Engine, failure: Failure) -> Verdict:
    __tracebackhide__ = True
    if failure.error:
        raise own_error(failure)
    message, name = f"in the run without interruption: {failure.message}", runs.program.name
    kind: Any = failure.kind
    detail = Detail((), Cause(runs.program.full_name))
    finding = Finding(str(RESUME), kind, "result", message, _detail=detail)
    title = f"{name} doesn't finish: {judge.VERBS[kind]}"
    return Verdict(
        name, [finding], [], title, list(judge.output_of(failure)), [], set(), frozenset()
    )


def spread(items: Sequence[T], most: int) -> list[T]:
    """Return at most so many, evenly spaced, with the first and the last among them."""
    if len(items) <= most:
        return list(items)
    return [items[n * (len(items) - 1) // max(most - 1, 1)] for n in range(most)]


def _followed_by_work(outcome: Outcome, pattern: str | None) -> tuple[list[Checkpoint], int]:
    """Return a watched run's checkpoints without the last, and how many it wrote in all."""
    assert outcome.run.timeline is not None
    found, steps = checkpoints.written(outcome.run.timeline, pattern), len(outcome.steps[0])
    # Whatever is written after the last step is part of the last save.
    before_the_end = [each for each in found[:-1] if each.moment.steps < steps]
    return before_the_end or found[:-1], len(found)


def _to_resume(runs: Engine) -> list[Checkpoint]:
    pattern, timeline = runs.own.checkpoints, runs.timeline
    found, count = _followed_by_work(runs.first, pattern)
    if not found:
        everything = checkpoints.matching(timeline.state, "*")
        listed = ", ".join(clip(repr(name), 60) for name in everything[:_MOST_LISTED]) or "nothing"
        raise OptionError(
            f"train wrote {plural(count, 'checkpoint')} matching {pattern or '*'!r}, and resuming "
            "needs two, since nothing follows the last. Make it save into `folder` every few "
            "steps, or pass another pattern, such as checkpoints='**/*.ckpt'. "
            f"The folder holds {listed}"
        )
    if not (timeline.has_every_change or timeline.steps):
        runs.remark(
            "each run got the final folder without the later checkpoints, as neither inotify "
            "nor an optimizer's steps could show it earlier"
        )
    if len(found) > MOST_RESUMED:
        runs.remark(f"of {len(found):,} checkpoints, a spread of {MOST_RESUMED} were resumed")
    return spread(found, MOST_RESUMED)


def _start(parent: Outcome, checkpoint: Checkpoint, name: str, ranks: int | None) -> Start:
    assert parent.run.timeline is not None
    state = partial(checkpoint.state, parent.run.timeline)
    moment = checkpoint.moment
    return Start(name, ranks, state, checkpoint.name, parent, moment.steps, moment.closes)


def _resumed_runs(runs: Engine, chosen: list[Checkpoint]) -> Iterator[Outcome]:
    own = runs.own
    starts = []
    for each, size in product(chosen, own.resume_ranks):
        on_ranks = "" if size == own.ranks else f" on {plural(size or 1, 'rank')}"
        starts.append(_start(runs.first, each, each.label + on_ranks, size))
    continued: set[int | None] = set()
    for number, start in enumerate(starts):  # it grows
        runs.options.on_progress(f"resuming from {start.name}")
        is_watched = start.ranks not in continued and start.parent is runs.first
        yield (outcome := runs.run_watched(start) if is_watched else runs.run(start))
        if outcome.run.failure and outcome.run.failure.kind == "timeout":
            if left := len(starts) - number - 1:
                runs.remark(f"after a run that hung, {plural(left, 'run')} did not start")
            return
        if is_watched and not (outcome.run.failure or outcome.does_all_again):
            continued.add(start.ranks)
            for each in _followed_by_work(outcome, own.checkpoints)[0][:1]:
                starts.append(
                    _start(outcome, each, f"{each.label} after {start.name}", start.ranks)
                )


def _starts_again(outcome: Outcome) -> bool:
    start = outcome.start
    assert start.parent is not None
    has_steps = bool(start.parent.steps[0])
    before = (
        any(s.is_work for s in start.parent.steps[0][: start.steps]) if has_steps else start.closes
    )
    return outcome.does_all_again and bool(before)


def _require_only_checkpoints(outcomes: list[Outcome]) -> None:
    """Raise OptionError if one kind of name never loads while another resumes."""
    kinds: dict[str, list[Outcome]] = defaultdict(list)
    for each in outcomes:
        kinds[names.kind_of(str(each.start.checkpoint))].append(each)
    bad = {
        kind: str(alike[0].start.checkpoint)
        for kind, alike in kinds.items()
        if all(getattr(o.run.failure, "kind", "") == "load" or _starts_again(o) for o in alike)
    }
    if bad and (good := max(kinds.keys() - bad.keys(), key=lambda k: len(kinds[k]), default=None)):
        glob = (
            good.replace("*", "[0-9]*") if any(fnmatchcase(n, good) for n in bad.values()) else good
        )
        raise OptionError(
            f"train doesn't resume from {', '.join(map(repr, bad.values()))}, but does from other "
            f"files. If those are no checkpoints, pass checkpoints={glob!r}"
        )


def _findings(judging: Judge, judged: Judged) -> list[Finding]:
    def message(fault: judge.Fault) -> str:
        where = judging.where(judged.outcome, fault.change)
        if fault.change:
            return f"{fault.text} (from {where})"
        return f"from {where}{':' if judged.outcome.run.failure else ','} {fault.text}"

    return [judging.finding(fault, RESUME, message(fault)) for fault in judged.faults]


def _verdict(judging: Judge, outcomes: list[Outcome]) -> Verdict:
    judged = [
        judging.starting_again(o) if _starts_again(o) else judging.of(o, o.changes, RESUME)
        for o in outcomes
    ]
    failing, first, accepted = [], list[Finding](), dict[object, Finding]()
    for each in judged:
        found, known = judging.split(each, _findings(judging, each))
        accepted = {(f._detail.cause, f.kind): f for f in known} | accepted
        failing += [each] if found else []
        first = first or found
    if not failing:
        if all(each.work == 0 and not each.run.failure for each in outcomes):
            raise OptionError(
                "no resumed run had any work left, so nothing was proved. Make train save before "
                "its end, and name those checkpoints with checkpoints="
            )
        return judging.verdict(list(accepted.values()), None, [])
    worst, name = failing[0], judging.engine.program.name
    lines = [*_other_checkpoints(failing, judged), *worst.advice]
    if worst.outcome.run.failure and worst.outcome.run.failure.error:
        hint = f"If {worst.outcome.start.checkpoint} is no checkpoint, name the real ones with "
        lines.insert(len(lines) - len(worst.advice), f"{hint}checkpoints=.")
    lines += judging.closing_lines(failing, outcomes)
    findings = [*judge.a_few(first, worst.has_cause), *accepted.values()]
    title = f"{name} doesn't resume from {worst.outcome.start.name}: {worst.headline}"
    return judging.verdict(findings, title, lines)


def _other_checkpoints(failing: list[Judged], judged: list[Judged]) -> Iterator[str]:
    def listed(group: list[Judged]) -> str:
        kinds = ((each.outcome.start.name, each.outcome.run.failure) for each in group)
        found = [f"{name} ({failure.kind})" if failure else name for name, failure in kinds]
        more = f" and {len(found) - _MOST_LISTED:,} more" if found[_MOST_LISTED:] else ""
        return ", ".join(found[:_MOST_LISTED]) + more

    groups = {"also fails from": failing[1:], "passes from": [j for j in judged if not j.faults]}
    if parts := [f"{words} {listed(group)}" for words, group in groups.items() if group]:
        yield f"  {'; '.join(parts)}"
