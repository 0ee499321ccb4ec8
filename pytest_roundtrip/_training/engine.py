"""Start a run, keep its moments, put one back, and compare an end with the first run's."""

import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Final, NamedTuple

from .._attempt import is_out_of_device_memory
from .._errors import OptionError, WorkerError
from .._options.merge import Options
from .._snapshot import registry
from .._snapshot.elements import Tolerance
from .._snapshot.places import Place
from .._system.child import Child, Step
from .._system.exits import ChildExit
from .._system.processes import Wait
from .._system.real import os, time
from .._text import clip
from .._worker.client import IMPORT_SECONDS
from .._worker.import_environment import ImportEnvironment
from . import cause, contents, names, ranks, step_order, steps
from .compare_results import ResultChange
from .comparer import Compared, ComparerJob, FindReadable, FirstFile, Request
from .contents import Contents, Folder, Pack, State
from .home import Home
from .job import RunJob
from .launch import Launch, Run
from .options import TrainingOptions
from .patches import Patches
from .programs import Command, Program
from .roles import Role
from .timeline import Timeline
from .warm import Kind, WarmProcesses

_EMPTY: Final = {names.FOLDER: contents.Entry(stat.S_IFDIR | 0o755, 0, 0)}
_MOST_NAMED: Final = 3


class Start(NamedTuple):
    """Where a run begins."""

    name: str  # as reports give it
    ranks: int | None
    state: Any = None  # the function that gives what the folder holds; None for an unbroken run
    checkpoint: str | None = None  # its name in the folder
    parent: "Outcome | None" = None  # the run that it continues
    steps: int = 0  # that the parent had taken
    closes: int = 0


@dataclass(eq=False)
class Outcome:
    start: Start
    run: Run
    steps: list[cause.Steps]  # by rank; kept only for a run that others continue
    work: int | None  # its steps with a rate above 0, or else its closes, where that is known
    ended: float = field(default_factory=time.monotonic)
    changes: list[ResultChange] = field(default_factory=list)
    why: cause.FirstDifference | None = None  # where its steps part from its parent's
    loose: cause.FirstDifference | None = None  # what exact=False objects to
    does_all_again: bool = False


@contextmanager
def started(
    program: Program, options: Options, own: TrainingOptions, at: Home
) -> Iterator["Engine"]:
    ranks.require_outside_a_rank()
    if own.ranks:
        ranks.require_available([own.ranks, *filter(None, own.resume_ranks)])
    with ExitStack() as stack:
        yield Engine(program, options, own, at, stack)


class Engine:
    def __init__(
        self, program: Program, options: Options, own: TrainingOptions, at: Home, stack: ExitStack
    ) -> None:
        self.program, self.options, self.own = program, options, own
        self.home, self.stack = at, stack
        self.tolerance, self.numbers = Tolerance(options.rtol, options.atol), count()
        self.folder = Folder(at.watched, stack.enter_context(closing(Pack(at.file("pack")))))
        self.comparer: Child | None = None
        self.unread: set[str] = set()
        self.unused_ignores = frozenset(own.ignored_files + own.ignored_paths)
        patches = Patches()
        self.remarks = dict.fromkeys(patches.remarks)
        environment = ImportEnvironment.current(options.test_modules())
        variables = environment.environment | {"TMPDIR": at.temporary}
        if isinstance(program, Command):
            patches.refuse_any_to(program.file)
            variables |= program.variables
            environment = environment._replace(
                path=program.path, directory=program.directory, test_modules={}
            )
        packed = patches.pack((program, registry.all_registered()), "`train` or an adapter")
        environment = environment._replace(environment=variables)
        self.warm = WarmProcesses(environment, program.imports(), packed)
        needs_sums = any(self.tolerance) or set(own.resume_ranks) != {own.ranks}
        other_file_system = at.temporary if own.separates_temporary_files else None
        self.job = RunJob(
            packed,
            patches.all,
            at.folder,
            options.max_objects,
            needs_sums,
            other_file_system,
            is_forked=self.warm.forks,
        )

    def run_first(self) -> Outcome:
        """Run the program without a break, and keep all its moments."""
        self.options.on_progress("importing")
        later = (Kind(False, n, size) for size in self.own.resume_ranks for n in range(size or 1))
        self.warm.prepare(
            [*(Kind(True, n, self.own.ranks) for n in range(self.own.ranks or 1)), *later]
        )
        self.options.on_progress("the run without interruption")
        self.first = first = self._run(Start("", self.own.ranks), is_first=True, is_watched=True)
        if not first.run.failure:
            summaries = [each.ending for each in first.run.finished.values() if each.ending]
            digests = frozenset().union(*(each.digests for each in summaries))
            self.job = replace(self.job, known_digests=digests)
            self.summaries, self.left = summaries, dict(self._left_by(first))
        return first

    @property
    def timeline(self) -> Timeline:
        assert self.first.run.timeline is not None
        return self.first.run.timeline

    @property
    def has_steps(self) -> bool:
        return bool(self.first.steps[0])

    def run(self, start: Start) -> Outcome:
        """Run the program from there, and compare its end."""
        outcome = self._compared(self._run(start, False, self._needs_watching()))
        outcome.steps, outcome.run.timeline = [], None
        return outcome

    def run_watched(self, start: Start) -> Outcome:
        """Do the same, and keep its moments, so that other runs can continue it."""
        return self._compared(self._run(start, is_first=False, is_watched=True))

    def repeat(self, outcome: Outcome) -> Outcome:
        """Run from the same start again, with the other of the two hash seeds."""
        is_first = outcome is not self.first and outcome.start.ranks == self.own.ranks
        return self._compared(self._run(outcome.start, is_first, is_watched=False))

    def _needs_watching(self) -> bool:
        """Say whether closes are counted in new folders, where a run would outrun the watch."""
        paths = (path for path, _ in self.timeline.edits)
        return not self.has_steps and any(path.count(os.sep) > 1 for path in paths)

    def _run(self, start: Start, is_first: bool, is_watched: bool) -> Outcome:
        state: State = start.state() if start.state else _EMPTY
        records = self.home.file(f"{next(self.numbers)}-")
        checkpoint = start.checkpoint and os.path.join(self.home.folder, start.checkpoint)
        job = replace(self.job, checkpoint=checkpoint, is_restart=bool(start.state), files=records)
        counted = None if is_watched or self.has_steps else self.home.folder
        while True:
            self.folder.restore(state)
            if isinstance(self.program, Command):
                os.makedirs(self.program.directory, exist_ok=True)
            timeline = Timeline(self.home.watched, self.folder.pack, state) if is_watched else None
            warm, run = self.warm, Run(start.ranks, timeline)
            job = replace(
                job, has_warm_imports=bool(warm.chain.stages), harmless=frozenset(warm.harmless)
            )
            Launch(run, self.program.name).complete(
                job, warm, is_first, self.options.timeout, counted
            )
            taken = [list(_consumed(f"{records}{rank}.steps")) for rank in range(run.size)]
            if not run.has_wrong_imports:
                break
            warm.start_anew()
        self._raise_if_not_its_fault(run)
        self.home.remove_temporary_files()
        if not run.steps_together:
            self.remark(step_order.GIVEN_UP)
        if 0 in run.finished:
            warm.learn(run.finished[0].imported)
        has_steps = self.has_steps if start.state or not is_first else bool(taken[0])
        return Outcome(
            start, run, list(taken), sum(s.is_work for s in taken[0]) if has_steps else run.closes
        )

    def _raise_if_not_its_fault(self, run: Run) -> None:
        failure = run.failure
        self.home.require_room(f"{failure.message}{failure.output}" if failure else "")
        if failure and failure.error and is_out_of_device_memory(error := failure.error.rebuild()):
            raise error

    def _left_by(self, first: Outcome) -> Iterator[tuple[str, Contents]]:
        """Yield the files in the folder, with what each holds or leads to."""
        state, root = self.timeline.state, self.home.watched
        for path in state:
            real = os.path.relpath(os.path.realpath(os.path.join(root, path)), root)
            entry, name = state.get(real), names.shown(path)
            ignores = {each for each in self.own.ignored_files if names.is_ignored(name, each)}
            self.unused_ignores -= ignores
            if entry and stat.S_ISREG(entry.mode) and not ignores:
                yield path, entry.contents

    def _compared(self, outcome: Outcome) -> Outcome:
        start, run = outcome.start, outcome.run
        if run.failure:
            return outcome
        paths = _ending_files(run)
        differing, new = self._files_to_compare(run)
        answer: Compared = self._ask(Request(paths if self.own.exact else [], differing, new))
        for path in filter(None, paths):
            os.unlink(path)
        self.unread.update(answer.unread)
        self.remarks |= dict.fromkeys(answer.remarks)
        self.unused_ignores -= set(self.options.ignore) - answer.unused_ignores
        outcome.changes = answer.changes
        if start.parent:
            self._compare_steps(outcome, start.parent)
        return outcome

    def _compare_steps(self, outcome: Outcome, parent: Outcome) -> None:
        runs, total = (parent.steps, outcome.steps, self.tolerance), self.first.work
        if total and outcome.work is not None and outcome.work >= total:
            outcome.does_all_again = not cause.enters_with_later_weights(
                self.first.steps, *runs[1:]
            )
        left = sum(step.is_work for step in parent.steps[0][outcome.start.steps :])
        if left and not outcome.work:
            message = f"it takes no step, though {left:,} were left"
            place = Place("optimizer", trail=((), ".optimizer"))
            outcome.changes.append(ResultChange(place, message, Role.STATE))
        if not self.own.exact or any(change.role > Role.NOTE for change in outcome.changes):
            outcome.why = cause.find(*runs) if outcome.work else None
            outcome.loose = cause.at_the_start(*runs) if outcome.work else None

    def _files_to_compare(self, run: Run) -> tuple[list[FirstFile], list[str]]:
        if run.size != self.first.run.size:
            self.remark("on another number of ranks, the files weren't compared")
            return [], []
        differing = (p for p, held in self.left.items() if self.folder.digest(p) != held.digest)
        found = list(map(self._first_file, differing))
        present = contents.walk(self.home.watched) if found else ()
        new = (
            p for p, s in present if not stat.S_ISDIR(s.st_mode) and p not in self.timeline.state
        )
        return found, list(map(names.shown, new))

    def _first_file(self, path: str) -> FirstFile:
        size, pieces = self.left[path].flat()
        return FirstFile(names.shown(path), size, tuple(pieces))

    def has_readable_files(self) -> bool:
        smallest_first = sorted(self.left, key=lambda path: self.left[path].size)
        return bool(self._ask(FindReadable(list(map(self._first_file, smallest_first))))[0])

    def _ask(self, request: object) -> Any:
        if self.comparer is None or self.comparer.process.status() is not None:
            job = ComparerJob(
                _ending_files(self.first.run),
                self.home.folder,
                self.folder.pack.path,
                self.home.file("first"),
                self.options.ignore,
                self.tolerance,
                self.options.max_objects,
                self.own.exact,
            )
            kind, warm = self.warm.kinds[-1], self.warm
            where = warm.environment._replace(
                environment=warm.variables(kind), directory=self.home.path
            )
            child = warm.start_job(kind, job.run, where, IMPORT_SECONDS)
            self.comparer = self.stack.enter_context(child)
        self.comparer.send(request)
        answer = next(m for m in self.comparer.messages() if not isinstance(m, Step | Wait))
        if isinstance(answer, ChildExit):
            raise WorkerError(f"{answer.describe(self.comparer.step)}; pass ignore= for that file")
        return answer

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def all_remarks(self) -> list[str]:
        unread = sorted(self.unread - self.timeline.logs())
        if not unread:
            return list(self.remarks)
        listed = ", ".join(clip(name, 60) for name in unread[:_MOST_NAMED])
        listed += f" and {len(unread) - _MOST_NAMED:,} more" if unread[_MOST_NAMED:] else ""
        return [
            *self.remarks,
            f"these files differ, but are in no format that is compared: {listed}",
        ]

    def require_something_to_compare(self) -> None:
        """Raise OptionError if a pass would prove nothing."""
        has_optimizers = self.has_steps and any(each.has_optimizers for each in self.summaries)
        if not (self.own.exact or self.has_steps):
            raise OptionError("exact=False compares a torch optimizer's steps, and none was seen")
        for part, is_returned in dict.fromkeys(p for s in self.summaries for p in s.unreadable):
            if is_returned and not has_optimizers:
                raise OptionError(
                    f"{part} can't be compared; return its weights or its predictions"
                )
            self.remark(f"{part} can't be compared")
        if not (self.has_more_than_plain_values() or self.plain_values or not self.own.exact):
            raise OptionError(NOTHING_COMPARED)

    @property
    def plain_values(self) -> int:
        return sum(each.plain_values for each in self.summaries)

    def has_more_than_plain_values(self) -> bool:
        has_state = any(each.has_optimizers or each.arrays for each in self.summaries)
        return has_state or self.has_readable_files()


NOTHING_COMPARED: Final = (
    "nothing could be compared: no torch optimizer stepped, the folder holds no arrays or floats "
    "in a file of torch, safetensors, numpy or pickle, and no value was returned that two runs "
    "agree on. Make the program return what it trained, or save it in such a file"
)


def _ending_files(run: Run) -> list[str | None]:
    summaries = (run.finished[rank].ending for rank in range(run.size))
    return [summary and summary.file for summary in summaries]


def _consumed(path: str) -> Iterator[steps.StepRecord]:
    yield from steps.read(path)
    with suppress(FileNotFoundError):
        os.unlink(path)
