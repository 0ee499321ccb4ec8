"""Gather the tests' results, wherever they ran, and hand them to each kind of report."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Final

import pytest

from . import settings

if TYPE_CHECKING:
    from collections.abc import Generator

    from .._summaries.matrix import Entry

_PROBLEM: Final = "roundtrip_problem"


class Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.is_worker = hasattr(config, "workerinput")
        self.entries: dict[str, Entry] = {}
        self.outcomes: dict[str, str] = {}
        self.problem: str | None = None
        self.failures_to_write: list[str] = []
        self.report_path = None
        # Read now: a test may change the environment.
        self.job_summary = os.environ.get("GITHUB_STEP_SUMMARY")
        given = config.getoption(settings.flag("report"))
        if given is not None and not self.is_worker:
            from .._summaries.json_file import writable_path

            try:
                self.report_path = writable_path(given, config.invocation_params.dir)
            except OSError as error:
                reason = error.strerror or error
                raise pytest.UsageError(
                    f"{settings.flag('report')}: can't write {given!r}: {reason}"
                ) from None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # Not before: a conftest.py found during collection may register a serializer.
        given = self.config.stash[settings.KEY]
        if not (given.flags or given.ini):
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
        if not report.passed:
            is_expected = report.skipped and hasattr(report, "wasxfail")
            self.outcomes[report.nodeid] = "xfailed" if is_expected else report.outcome
        if report.when == "teardown":
            outcome = self.outcomes.pop(report.nodeid, "passed")
            if entry := getattr(report, "roundtrip", None):
                self.entries[report.nodeid] = entry | {"outcome": outcome}

    def _sorted(self) -> list[Entry]:
        return [self.entries[nodeid] for nodeid in sorted(self.entries)]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._append_job_summary()
        self._write_report(session)

    def _append_job_summary(self) -> None:
        try:
            if self.entries and self.job_summary:
                from .._summaries.github import append

                append(self.job_summary, self._sorted())
        except OSError as error:
            self.failures_to_write.append(f"roundtrip: can't write the job summary: {error}")

    def _write_report(self, session: pytest.Session) -> None:
        if self.report_path is None or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        from .._summaries.json_file import write

        try:
            write(
                self.report_path, self._sorted(), settings.as_flags(self.config.stash[settings.KEY])
            )
        except OSError as error:
            self.failures_to_write.append(f"roundtrip: can't write the report: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.entries:
            from .._summaries.terminal import lines

            terminalreporter.section("roundtrip")
            for line in lines(self._sorted(), verbose=self.config.get_verbosity() > 0):
                terminalreporter.line(line)
        for line in self.failures_to_write:
            terminalreporter.line(line, red=True)
