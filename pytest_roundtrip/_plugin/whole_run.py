"""Whether a run has tried all of the project's tests, so that what it didn't find is gone."""

from glob import glob
from pathlib import Path
from typing import Any, Final

import pytest

_DESELECTED: Final = "roundtrip_deselected"
_SELECTING: Final = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")


class WholeRun:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.finished: set[str] = set()
        self.has_deselected = self.was_interrupted = False

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self.has_deselected |= bool(items)
        getattr(self.config, "workeroutput", {})[_DESELECTED] = self.has_deselected

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self.has_deselected |= getattr(node, "workeroutput", {}).get(_DESELECTED, False)
        self.was_interrupted |= bool(error)

    def pytest_keyboard_interrupt(self) -> None:
        self.was_interrupted = True  # `pytest.exit` comes here too

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            self.finished.add(report.nodeid)

    def why_not(self, session: pytest.Session) -> str | None:
        """Finish the sentence "this run ...", or return None if it was whole."""
        if self.has_deselected or any(getattr(self.config.option, n, None) for n in _SELECTING):
            return "left out some tests"
        if not self._covers_the_project():
            return "named only part of the project"
        if session.testsfailed:
            return "had a failure"
        if self.was_interrupted or len(self.finished) < session.testscollected:
            return "ended early"
        return None

    def _covers_the_project(self) -> bool:
        root, own = self.config.rootpath, self.config.getini("testpaths")
        if own and set(own) <= set(self.config.args):  # they may be names for --pyargs
            return True
        given = [(self.config.invocation_params.dir / arg).resolve() for arg in self.config.args]
        paths: list[Path] = [Path(p) for pattern in own for p in glob(str(root / pattern))] or [
            root
        ]
        return all(any(map(path.resolve().is_relative_to, given)) for path in paths)
