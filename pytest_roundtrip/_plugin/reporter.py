"""Gather the tests' results, wherever they ran, and hand them to each kind of report."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any, Final

import pytest

from .._text import printable
from . import settings
from .stores import Stores

if TYPE_CHECKING:
    from collections.abc import Generator

    from .._scan.causes import Causes, ScanReport
    from .._summaries.matrix import TestEntry
    from .accepted import Accepted

_PROBLEM: Final = "roundtrip_problem"


class Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.is_worker = hasattr(config, "workerinput")
        self.entries: dict[str, TestEntry] = {}
        self.outcomes: dict[str, str] = {}
        self.problem: str | None = None
        self.errors: list[str] = []
        self.report_path: str | None = None
        self.accepted: Accepted | None = None
        self.causes: Causes | None = None
        self.scan: ScanReport | None = None
        self.clock = time.monotonic  # bound now: a test may mock it
        self.progress_shown = self.clock()
        run = config.stash[settings.KEY]
        self.stores = Stores(config.rootpath, run.store_folder)
        if run.baseline or run.scan:
            from .accepted import Accepted
            from .whole_run import WholeRun

            self.accepted, self.whole_run = Accepted.of(config), WholeRun(config)
            config.pluginmanager.register(self.whole_run)
        if run.scan:
            from .._scan.causes import Causes

            self.causes = Causes(run.scan)
        # Read now: a test may change the environment.
        self.job_summary = os.environ.get("GITHUB_STEP_SUMMARY") if run.writes_files else None
        given = config.getoption(settings.flag("report"))
        if given is not None and run.writes_files and not self.is_worker:
            from .._system.files import writable_path

            try:
                self.report_path = writable_path(given, str(config.invocation_params.dir))
            except OSError as error:
                reason = error.strerror or error
                raise pytest.UsageError(
                    f"{settings.flag('report')}: can't write {given!r}: {reason}"
                ) from None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # Not before: a conftest.py found during collection may register a serializer.
        given = self.config.stash[settings.KEY]
        if not (given.flags or given.ini or given.scan):
            return
        from . import availability

        if problem := availability.problem(given):
            if not self.is_worker:
                raise pytest.UsageError(problem)
            vars(self.config)["workeroutput"][_PROBLEM] = problem
            items.clear()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.problem = getattr(node, "workeroutput", {}).get(_PROBLEM, self.problem)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        result = yield
        if self.problem:
            raise pytest.UsageError(self.problem)
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.is_worker:
            return
        # A subtest's report has a context. Only its failure is the whole test's too.
        is_own_skip = report.skipped and not hasattr(report, "context")
        if report.failed or (is_own_skip and report.nodeid not in self.outcomes):
            is_expected = report.skipped and hasattr(report, "wasxfail")
            self.outcomes[report.nodeid] = "xfailed" if is_expected else report.outcome
        if self.causes:
            self._add_scanned(report)
        if report.when == "teardown":
            self.stores.add(report.fspath, for_the_run := getattr(report, "roundtrip_run", {}))
            if self.accepted:
                self.accepted.add(for_the_run)
            outcome = self.outcomes.pop(report.nodeid, "passed")
            if entry := getattr(report, "roundtrip", None):
                self.entries[report.nodeid] = entry | {"outcome": outcome}

    def _add_scanned(self, report: pytest.TestReport) -> None:
        from .scanning import PROGRESS_SECONDS, scanned_in

        assert self.causes is not None
        assert self.accepted is not None
        if (scanned := scanned_in(report)) is None:
            return
        self.causes.add(report.nodeid, scanned)
        self.accepted.checked |= scanned.looked_for
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self.clock() > self.progress_shown + PROGRESS_SECONDS:
            self.progress_shown = self.clock()
            terminal.write_line(f"\nroundtrip scan: {self.causes.progress()}")

    def _sorted(self) -> list[TestEntry]:
        return [self.entries[nodeid] for nodeid in sorted(self.entries)]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        failure = None
        if not (self.is_worker or session.exitstatus == pytest.ExitCode.USAGE_ERROR):
            failure = self._finish_scan(session)
            self._finish(session)
        yield
        # After pytest's own last line, which counts only tests. They may all have passed.
        if failure and (terminal := self.config.pluginmanager.get_plugin("terminalreporter")):
            terminal.write_line(failure, red=True)

    def _finish_scan(self, session: pytest.Session) -> str | None:
        """Make the scan's report, and say why it fails the run, if it does."""
        if not (self.causes and self.accepted) or self.config.option.collectonly:
            return None
        from .._summaries.scan_text import failure

        self.accepted.found |= self.causes.keys(self.accepted.keys)
        self.scan = self.causes.report(self.accepted.accepts)
        if why := failure(self.scan):
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        return why

    def _finish(self, session: pytest.Session) -> None:
        if store_errors := [f"roundtrip: {error}" for error in self.stores.errors()]:
            self.errors += store_errors
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        self._append_job_summary()
        self._write_report(session)
        try:
            if self.accepted:
                of_scan = "had an error in its scan" if self.scan and self.scan.errors else None
                self.accepted.write(self.whole_run.why_not(session) or of_scan)
        except OSError as error:
            self.errors.append(f"roundtrip: can't write the baseline: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def _scan_lines(self) -> list[str]:
        from .._summaries.scan_text import lines

        return list(lines(self.scan, self.config.get_verbosity() > 0)) if self.scan else []

    def _append_job_summary(self) -> None:
        try:
            if (self.entries or self.scan) and self.job_summary:
                from .._summaries.github import append

                append(self.job_summary, self._sorted(), self._scan_lines())
        except OSError as error:
            self.errors.append(f"roundtrip: can't write the job summary: {error}")

    def _write_report(self, session: pytest.Session) -> None:
        if self.report_path is None:
            return
        from .._summaries.json_file import write
        from .._summaries.scan_json import as_data

        try:
            write(
                self.report_path,
                self._sorted(),
                settings.as_flags(self.config.stash[settings.KEY]),
                as_data(self.scan) if self.scan else None,
            )
        except OSError as error:
            self.errors.append(f"roundtrip: can't write the report: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.entries:
            from .._summaries.terminal import lines

            terminalreporter.section("roundtrip")
            for line in lines(self._sorted(), verbose=self.config.get_verbosity() > 0):
                terminalreporter.line(line)
        if self.scan:
            terminalreporter.section("roundtrip scan")
            for line in self._scan_lines():
                terminalreporter.line(line)
        for line in self.accepted.lines() if self.accepted else ():
            terminalreporter.line(line)
        if unused := self.stores.unused_names():
            terminalreporter.line("Stored pickles that no test of this run asked for:")
            for name in unused:
                terminalreporter.line(f"  - {printable(name)}")
        for line in self.errors:
            terminalreporter.line(printable(line), red=True)
