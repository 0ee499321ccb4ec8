"""The whole check of one training program."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, Final

from .._attempt import is_out_of_device_memory
from .._errors import OptionError
from .._options.merge import Options
from .._snapshot import registry
from .._system import capacity, files
from .._system.raised import OtherProcessError
from .._system.real import os, time
from .._text import plural
from .._worker.import_environment import ImportEnvironment
from .._worker.jobs import pack
from . import checkpoints, ranks
from .job import RunJob
from .options import Plan
from .roles import Role
from .runs import Launcher, Run
from .verdict import Comparison, Verdict
from .warm import WarmImports

_FIRST_SEED, _LATER_SEED = 271_828, 314_159  # unlike any that a program is likely to set
_MOST_AT_ONCE: Final = 4
_CLOCK_SECONDS: Final = 1.0  # the coarsest clock that a result is likely to hold


def check(train: Callable[..., Any], options: Options, plan: Plan) -> Verdict:
    __tracebackhide__ = True
    if not callable(train):
        raise OptionError(f"resumes() takes a function train(folder, checkpoint); got {train!r}")
    ranks.require_outside_a_rank()
    if plan.ranks:
        ranks.require_available([plan.ranks, *filter(None, plan.resume_ranks)])
    with files.scratch_folder() as scratch:
        runner = _Runner(train, options, plan, os.path.realpath(scratch))

        # 1. The run without interruption.
        first = runner.first_run()
        comparison = Comparison(first, options, train)
        if first.failure:
            return comparison.verdict([], None, [])

        # 2 and 3. A run from each of its checkpoints.
        names, remark = checkpoints.to_resume(first.job.folder, plan.checkpoints)
        runs = [runner.resuming(first, name, size) for name in names for size in plan.resume_ranks]
        runner.complete(runs)

        # 4. A run from the first checkpoint that a resumed run wrote.
        again = [
            runner.resuming(run, written[0], run.ranks)
            for run in runs[: len(plan.resume_ranks)]
            if len(written := checkpoints.written(run.job.folder, plan.checkpoints)) > 1
            and not run.failure
        ]
        runner.complete([] if any(map(_has_hung, runs)) else again)
        runs += again

        # 5. One more, to learn what differs between any two runs.
        repeated = None
        if differing := comparison.run_to_repeat(runs):
            if comparison.highest_role(differing) is Role.PLAIN:
                time.sleep(_CLOCK_SECONDS)
            runner.complete([repeat := runner.repeating(differing)])
            repeated = differing, repeat
        return comparison.verdict(runs, repeated, [remark] if remark else [])


def _has_hung(run: Run) -> bool:
    return run.failure is not None and run.failure.kind == "timeout"


class _Runner:
    def __init__(
        self, train: Callable[..., Any], options: Options, plan: Plan, scratch: str
    ) -> None:
        self.plan, self.folders = plan, (os.path.join(scratch, str(number)) for number in count())
        self.sources: dict[str, tuple[str, str]] = {}  # by a run's folder, where its checkpoint is
        packed = pack((train, registry.all_registered()), "`train` or an adapter")
        environment = ImportEnvironment.current(options.test_modules())
        options.on_progress("importing")
        self.warm = WarmImports(environment, train)
        on_start = partial(_announce, options.on_progress)
        self.launcher = Launcher(self.warm.chain, environment, options.timeout, on_start)
        size = max(plan.ranks or 1, *(each or 1 for each in plan.resume_ranks))
        self.at_once = min(max(capacity.spare_cores() // size, 1), _MOST_AT_ONCE)
        # Sums depend on the number of threads, so all runs get the same.
        threads = 1 if plan.ranks else max(capacity.spare_cores() // self.at_once, 1)
        needs_sums = bool(options.rtol or options.atol or set(plan.resume_ranks) != {plan.ranks})
        self.job = RunJob(
            packed, "", None, "", _FIRST_SEED, threads, needs_sums, options.max_objects, frozenset()
        )

    def _new_run(self, name: str, size: int | None, source: tuple[str, str] | None) -> Run:
        home = next(self.folders)
        os.makedirs(folder := os.path.join(home, "folder"))
        copy = source and checkpoints.copy(*source, os.path.join(home, "checkpoint"))
        self.sources[folder] = source or ("", "")
        steps = os.path.join(home, "steps")
        return Run(name, replace(self.job, folder=folder, checkpoint=copy, steps_file=steps), size)

    def first_run(self) -> Run:
        __tracebackhide__ = True
        self.launcher.complete([run := self._new_run("", self.plan.ranks, None)])
        if run.failure and run.failure.error:
            printed = f"\nThe run printed:\n{run.failure.output}" * bool(run.failure.output.strip())
            where = f"{run.failure.message}\n{run.failure.error.traceback}{printed}"
            raise run.failure.error.rebuild() from OtherProcessError(where)
        if run.failure:
            return run
        endings = [each.ending for each in run.finished.values() if each.ending]
        if not any(ending.has_values for ending in endings):
            raise OptionError(
                "train must return what it trained, such as the model, or a dict of the model, "
                "the optimizer and any counters; it returned nothing that can be compared"
            )
        self.warm.learn(run.finished[0].modules)
        needed = sum(each.peak_bytes for each in run.finished.values())
        fitting = (capacity.free_bytes() or needed * self.at_once) // (needed or 1)
        if any(each.used_a_device for each in run.finished.values()):
            fitting = 1
        self.at_once = max(min(self.at_once, fitting if needed else self.at_once), 1)
        digests = (
            values.digest for ending in endings for values in ending.snapshot.elements.values()
        )
        self.job = replace(self.job, seed=_LATER_SEED, known_digests=frozenset(digests))
        return run

    def resuming(self, writer: Run, name: str, size: int | None) -> Run:
        shown = f"{name} after {writer.name}" if writer.name else name
        if size != self.plan.ranks and not writer.name:
            shown += f" on {plural(size or 1, 'rank')}"
        return self._new_run(shown, size, (writer.job.folder, name))

    def repeating(self, run: Run) -> Run:
        folder, name = self.sources[run.job.folder]
        if not os.path.exists(os.path.join(folder, name)):  # a run may delete older checkpoints
            folder = os.path.join(os.path.dirname(run.job.folder), "checkpoint")
        return self._new_run(run.name, run.ranks, (folder, name))

    def complete(self, runs: list[Run]) -> None:
        """Do the runs. One that fails beside another is done again alone, as they may have met."""
        self.launcher.complete(runs, self.at_once)
        for at, run in enumerate(runs):
            if run.failure and not _has_hung(run) and min(self.at_once, len(runs)) > 1:
                runs[at] = run = self.repeating(run)
                self.launcher.complete([run])
            if run.failure and run.failure.error:
                if is_out_of_device_memory(error := run.failure.error.rebuild()):
                    raise error
            elif run.finished:
                self.warm.learn(run.finished[min(run.finished)].modules)


def _announce(on_progress: Callable[[str], None], run: Run) -> None:
    on_progress(f"resuming from {run.name}" if run.name else "the run without interruption")
