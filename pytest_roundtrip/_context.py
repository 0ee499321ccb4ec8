"""How a check learns about the test that it is in, without knowing the test runner."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from ._options.known import Expectation
    from ._options.table import Layer
    from ._report.baseline import BaselineKey
    from ._report.report import Report
    from ._run.steps import Checked


class Context:
    """The default context, used outside pytest: it has no settings, and reports to nobody."""

    # The one serializer that a marked test's item runs.
    serializer: str | None = None

    def layers(self) -> tuple[tuple[Layer, ...], Layer, Layer]:
        """The markers from the closest outwards, the flags, and the ini keys."""
        return (), {}, {}

    def test_modules(self) -> Iterable[str]:
        """Modules that the runner imported in its own way."""
        return ()

    def defer(self, met: dict[Expectation, bool]) -> bool:
        """Take over these expectations, which a later check in the test may still meet."""
        return False

    def record(self, report: Report, checked: Checked, seconds: float) -> None:
        pass

    def progress(self) -> AbstractContextManager[Callable[[str], None]]:
        """Return a context that gives the function to tell how far a check has got."""
        return nullcontext(lambda _: None)

    def writes_files(self) -> bool:
        """Say whether this process writes the run's files, as only one of its ranks does."""
        return True

    def baseline(self) -> Callable[[BaselineKey], bool] | None:
        """Return the function that says whether the baseline accepts a finding, if there is one."""
        return None

    def test_file(self) -> str | None:
        return None

    def test_name(self) -> str:
        """Without its file, and without the serializer and device of its item."""
        return ""

    def store_folder(self) -> str | None:
        return None

    def store_label(self) -> str | None:
        """What to record stored pickles under, if this run records."""
        return None

    def claim(self, home: str, structure: str) -> str | None:
        """Note that the test uses this stored name. Returns one that has another object there."""
        return None

    def defer_empty_label(self, folder: str) -> bool:
        """Take over a label that is still empty, if another item of the test may record there."""
        return False

    def skip(self, reason: Exception) -> NoReturn:
        raise reason

    def xfail(self, reason: str) -> None:
        pass


# One for each test run in progress; runs nest under pytester.
providers: list[Callable[[], Context]] = []


def current() -> Context:
    return providers[-1]() if providers else Context()
